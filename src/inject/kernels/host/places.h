// The places in the program that launch kernels or copy to the host. Everything here needs the lock.
//
// A kernel is told nothing of its launch, so that its parameters stay the program's own. A fault is matched
// to the launches of its kernel, of its shape, since the context's work was last known to be done.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/host/kernels.h"

// What a kernel can tell of its launch. Zeros match anything.
struct shape {
  uint32_t threads, grid_width;
};

struct place {
  uint64_t number;
  const struct kernel *kernel; // NULL for a copy or a graph
  struct shape shape;
  uint64_t context, period; // of its last launch
  bool is_in_graph;         // so it may run in any period
  uint32_t site;            // of a copy
};

// A new place is recorded, with the call's stack and with whatever goes unchecked in its kernel.
struct place *places_of(const struct checked_call *call, const struct kernel *kernel);
void places_note_launch(struct place *place, const struct context *context, struct shape shape);
const struct place *places_numbered(uint64_t number);

// The site under which a search of this copy's source reports, and the way back from that.
uint32_t places_site_of_copy(const struct checked_call *call);
const struct place *places_copy_at(uint32_t site);

// Fills in the fault's launches, and gives the first. `kernel` is NULL for a fault in a function.
const struct place *places_match(const struct context *context, const struct rewritten *unit,
                                 const char *kernel, struct shape shape, struct kernel_fault *fault);
