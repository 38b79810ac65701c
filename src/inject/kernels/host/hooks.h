// The functions that rows of hooks.def name. Each makes the program's call and returns its result, and is
// called without the lock. A comment lists which arguments the row must give the places of.
#pragma once

#include "inject/kernels/host/driver.h"

typedef uint32_t hook_function(struct checked_call *call);

enum { NO = -1, HOOK_MOST_PLACES = 6 };
struct hook {
  const char *name; // less any _ptsz or _ptds
  hook_function *function;
  int8_t places[HOOK_MOST_PLACES];
};

// The argument at the row's place number `index`, or 0 where the row says NO.
static inline uint64_t hook_argument(const struct checked_call *call, size_t index) {
  return call->hook->places[index] == NO ? 0 : call->arguments[call->hook->places[index]];
}
// The same for a stream, with the default stream by its explicit name.
uint64_t hook_stream(const struct checked_call *call, size_t index);
uint64_t hook_explicit_stream(const struct checked_call *call, uint64_t stream);

// Makes the call as it stands. If memory runs out it gives up ours and tries again.
hook_function hook_forward;

// allocations.c
hook_function hook_allocate;         // kind of block (a number, not a place), stream
hook_function hook_allocate_pitched; // none
hook_function hook_free;             // whether it is for pinned memory (a number)
hook_function hook_free_ordered;     // stream
hook_function hook_address_range, hook_pointer_attribute, hook_pointer_attributes; // none

// writes.c
hook_function hook_copy;                  // to, from, bytes, stream
hook_function hook_copy_2d, hook_copy_3d; // description, stream
hook_function hook_copy_batch;            // stream
hook_function hook_fill;                  // bytes in a unit (a number), units in a row, pitch, rows, stream
hook_function hook_write_value;           // bytes (a number)
hook_function hook_copy_node, hook_fill_node;         // description
hook_function hook_export;                            // address
hook_function hook_unseen_writes, hook_open_to_peers; // none

// launches.c
hook_function hook_launch;        // arguments, stream
hook_function hook_launch_ex;     // none
hook_function hook_launch_legacy; // stream
hook_function hook_launch_graph;  // none
hook_function hook_kernel_node;   // description, whether it may name a CUkernel (a number)
hook_function hook_any_node;      // description

// waits.c
hook_function hook_wait_for_context;                                                               // context
hook_function hook_wait_for_stream, hook_end_capture;                                              // stream
hook_function hook_begin_capture;                                                                  // none
hook_function hook_retain_primary, hook_release_primary, hook_reset_primary, hook_destroy_context; // none

// loads.c
hook_function hook_load; // whether it is a library, whether from a file, whether it has options (numbers)

// kernels.c
hook_function hook_get_kernel; // whether it is from a library (a number)
hook_function hook_unload, hook_same_kernel, hook_module_of_library; // none

// driver_links.c
hook_function hook_link_data, hook_link_file, hook_link_complete, hook_link_destroy; // none

// nvrtc.c and jit_links.c, whose calls are not the driver's
hook_function hook_compiled;                                                                    // none
hook_function hook_jit_create, hook_jit_data, hook_jit_file, hook_jit_linked, hook_jit_destroy; // none
