// The functions that the `hook` column of the table of calls names. Each makes the program's call and returns
// its result, and is called without the lock. A comment lists the operands and traits that it reads.
#pragma once

#include "inject/kernels/host/driver.h"

typedef uint32_t hook_function(struct checked_call *call);

// The hook in the call's row.
hook_function *hook_of(const struct checked_call *call);

static inline uint64_t hook_operand_value(const struct checked_call *call, struct operand operand) {
  if (!operand_is_argument(operand)) return (uint64_t)(int64_t)operand.value;
  return operand_decode(operand, call->arguments[operand.value]);
}

// Reads an operand by its name in struct operands. One that the row leaves out is 0.
#define HOOK_OPERAND(call, name) hook_operand_value(call, (call)->api->operands.name)

// The argument that an operand is read from, for a hook to change it or to write through it.
#define HOOK_ARGUMENT(call, name) (&(call)->arguments[(call)->api->operands.name.value])

// The call's stream operand. The default stream is given by its explicit name, so the result is never 0.
uint64_t hook_stream(const struct checked_call *call);
uint64_t hook_explicit_stream(const struct checked_call *call, uint64_t stream);

// Makes the call as it stands. If memory runs out it gives up ours and tries again.
hook_function hook_forward;
// Makes the call just once. Hooks use only these two, which note the result for recovery.h.
hook_function hook_forward_once;

// allocation_hooks.c
hook_function hook_allocate;         // the row's type, handle, bytes, [stream]
hook_function hook_allocate_pitched; // handle, pitch, width, height
hook_function hook_free;             // the row's type, handle
hook_function hook_free_ordered;     // handle, stream
hook_function hook_close_import;     // handle

// query_hooks.c. The address that is asked about is `from`.
hook_function hook_address_range;      // from, answer
hook_function hook_pointer_attribute;  // from, flags, answer
hook_function hook_pointer_attributes; // from, count, description, answer
hook_function hook_free_memory;        // answer
hook_function hook_import;             // handle

// write_hooks.c
hook_function hook_copy;                              // to, from, bytes, stream
hook_function hook_copy_2d, hook_copy_3d;             // description, stream
hook_function hook_copy_operands;                     // description, stream
hook_function hook_copy_batch;                        // stream
hook_function hook_fill;                              // to, unit, width, [pitch], height, [stream]
hook_function hook_write_value;                       // to, bytes, [flags] (a 64-bit value)
hook_function hook_copy_node, hook_fill_node;         // description
hook_function hook_export;                            // handle, CALL_EXPORTS_TO_PROCESS
hook_function hook_export_mapped;                     // none
hook_function hook_memory_operations;                 // stream
hook_function hook_context_flags;                     // flags
hook_function hook_share_processors;                  // none
hook_function hook_unseen_writes, hook_open_to_peers; // none

// launches.c
hook_function hook_launch;        // parameters, [description] (the extras), stream
hook_function hook_launch_ex;     // none
hook_function hook_launch_legacy; // stream
hook_function hook_launch_graph;  // stream
hook_function hook_kernel_node;   // description, CALL_MAY_NAME_KERNEL
hook_function hook_any_node;      // description, [graph]

// graph_hooks.c
hook_function hook_allocation_node;      // graph, description
hook_function hook_read_allocation_node; // description
hook_function hook_free_node;            // graph, handle
hook_function hook_graph_derived;        // handle, graph
hook_function hook_destroy_graph;        // handle

// mappings.c
hook_function hook_reserve_addresses, hook_map, hook_unmap; // handle, bytes
hook_function hook_free_addresses;                          // handle, width

// tensor_streams.c
hook_function hook_record_event; // none

// tensor_maps.c
hook_function hook_encode_tensor_map, hook_move_tensor_map; // none

// waits.c
hook_function hook_wait_for_context; // context
hook_function hook_wait_for_stream;  // stream
hook_function hook_hold_stream;      // stream

// streams.c
hook_function hook_begin_capture; // none
hook_function hook_end_capture;   // stream

// endings.c
hook_function hook_retain_primary, hook_release_primary, hook_reset_primary, hook_destroy_context; // none

// loads.c
hook_function hook_load; // CALL_OF_LIBRARY, CALL_LOADS_FILE, CALL_TAKES_JIT_OPTIONS

// stacks.c
hook_function hook_set_limit, hook_get_limit; // none

// kernels.c
hook_function hook_get_kernel;                                       // CALL_OF_LIBRARY
hook_function hook_unload, hook_same_kernel, hook_module_of_library; // none

// driver_links.c
hook_function hook_link_data, hook_link_file, hook_link_complete, hook_link_destroy; // none

// nvrtc.c and jit_links.c, whose calls are not the driver's
hook_function hook_compiled;                                                                    // none
hook_function hook_jit_create, hook_jit_data, hook_jit_file, hook_jit_linked, hook_jit_destroy; // none
