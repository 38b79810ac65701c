// The call stacks from which the program launches kernels, copies to the host or uses its pools. Everything
// here needs the lock.
//
// A kernel is not given the identity of its launch, so that its parameters stay the program's own. Instead, a
// fault is matched to this epoch's launches that have its kernel and its shape. A kernel that is checked as
// machine code may have no lines, so that the launch is all the user has to go by. For those, the pointers
// that a launch was given count too.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/host/kernels.h"

// What a kernel's log entry tells of its launch. At a call site, 0 means that its launches differ.
struct launch_shape {
  uint32_t threads_in_block, grid_width;
};

// An argument that points into an allocation.
struct given_pointer {
  uint64_t address;
  uint64_t acquired_at; // the call site of the pool's allocation that it lay in at the launch, or 0
};
enum { MOST_GIVEN_POINTERS = 16 };

struct call_site {
  uint64_t number;             // from 1
  const struct kernel *kernel; // NULL unless it launches one
  struct launch_shape shape;
  uint64_t context_serial, epoch;                  // of its last launch, or 0
  bool is_in_graph;                                // so it may run in any epoch
  uint32_t copy_site;                              // for a copy: the site under which its faults are logged
  struct given_pointer given[MOST_GIVEN_POINTERS]; // to the launches that may still be running
  size_t given_count;                              // one more than fit, if there were others
};

// A new call site is recorded, with the call's stack and with whatever goes unchecked in its kernel.
struct call_site *call_sites_of(const struct checked_call *call, const struct kernel *kernel);
void call_site_note_launch(struct call_site *call_site, const struct context *context,
                           struct launch_shape shape);
// After that, for each of the launch's pointers.
void call_site_note_pointer(struct call_site *call_site, struct given_pointer pointer);
// NULL for 0.
const struct call_site *call_sites_numbered(uint64_t number);

// The site under which the search of this copy's source logs its faults, and the way back from that site.
uint32_t call_sites_site_of_copy(const struct checked_call *call);
const struct call_site *call_sites_copy_at(uint32_t site);

// Where a fault happened, as far as that helps to find its launch.
struct fault_origin {
  const struct checked_unit *unit;
  const char *kernel; // NULL for a fault in a function that kernels call
  struct launch_shape shape;
};

// Fills in the fault's launches with those that fit best, and gives the first, or NULL.
const struct call_site *call_sites_match(const struct context *context, struct fault_origin origin,
                                         struct kernel_fault *fault);
