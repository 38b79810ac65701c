// The functions that rows of the call table name. Each comment lists the operands that the row must give.
#pragma once

#include <stdint.h>

struct call;
typedef uint64_t handler(struct call *call);

// generic.c
handler on_call, on_probe, on_unrecorded; // none
handler on_acquire;                       // handle, bytes
handler on_acquire_without_context;       // handle
handler on_acquire_each;                  // array of handles, count
handler on_retain;                        // handle, references
handler on_release;                       // handle, [bytes], [references]
handler on_release_in_context;            // handle
handler on_release_each;                  // array of handles, count
handler on_launch;                        // [executable graph]

// cuda_start.c
handler on_cuda_init;    // none
handler on_cuda_version; // version
handler on_cuda_lookup;  // function, [where to say why there is none]

// cuda_driver.c
handler on_context_create; // handle, context, device
handler on_context_reset;  // device
handler on_library_load;   // handle, code
handler on_plan_destroy;   // handle

// nccl.c
handler on_communicator;         // handle
handler on_child_communicator;   // handle, parent, [colour]
handler on_communicator_poll;    // handle, its state
handler on_communicator_release; // handle
handler on_nccl_group_end;       // none

// cuda_memory.c
handler on_pitched_allocation; // address, pitch, width, height
handler on_imported_block;     // address
handler on_external_buffer;    // address, description
handler on_array_2d;           // handle, description
handler on_array_3d;           // handle, description, levels

// cuda_graphs.c
handler on_ordered_allocation;   // address, bytes, stream
handler on_ordered_free;         // address, NONE, NONE, stream
handler on_capture_begin;        // [graph]
handler on_graph_derived;        // handle, NONE, graph that it copies
handler on_graph_update;         // executable graph, graph
handler on_allocation_node;      // graph, parameters
handler on_free_node;            // graph, address
handler on_any_node;             // graph, parameters
handler on_user_object;          // handle, NONE, references
handler on_user_object_handover; // handle, NONE, references, flags

// transfers.c
handler on_copy;                // to, from, bytes
handler on_copy_2d, on_copy_3d; // description
handler on_copy_batch;          // array of to, array of from, array of bytes, count
handler on_fill;                // to, bytes in a unit, units in a row, pitch, rows

// cufile.c
handler on_cufile_acquire, on_cufile_release; // [handle]
handler on_cufile_destroy;                    // handle
handler on_cufile_close;                      // none
handler on_cufile_buffer;                     // address, bytes
handler on_cufile_file;                       // handle, description
handler on_cufile_io;        // file, buffer, whether it reads the file, bytes, offset in the buffer
handler on_cufile_vector_io; // file, pieces, whether it reads the file, count
handler on_cufile_queued_io; // file, buffer, whether it reads the file
handler on_cufile_batch;     // requests, count

// marks/marks.c
handler on_torch_block; // address, signed size, device

// profile/device_times.c
handler on_other_profiler;

// offload/routines.c. OpenMP's routines add their device as the last operand.
handler on_offload_allocation;                   // bytes
handler on_openmp_free;                          // address
handler on_openmp_copy;                          // to, from, bytes, the two offsets
handler on_openmp_fill;                          // to, bytes
handler on_openmp_rectangle_copy;                // none
handler on_map, on_unmap, on_require, on_detach; // host address, bytes, [mapping_mode]
handler on_attach;                               // address of the pointer
handler on_association;                          // host address, bytes (a constant where it ends)
handler on_presence_query;                       // host address, bytes
handler on_address_query;                        // host address
handler on_select_device;                        // device, device type
handler on_shutdown;                             // device type

// offload/pretend.c
handler on_device_control, on_device_number, on_device_count; // device type
handler on_device_property;                                   // device, device type, [1 for a text]
handler on_device_type, on_openmp_device_count;               // none

// offload/gomp.c: the count of clauses, which the three arrays follow
handler on_gomp_compute, on_gomp_region_start, on_gomp_region_end, on_gomp_enter, on_gomp_exit,
    on_gomp_update;
handler on_gomp_enter_or_exit, on_gomp_declare;
handler on_gomp_target_enter_or_exit; // and flags
handler on_gomp_register;             // not those, but the version and the device code

// offload/llvm.c
handler on_llvm_data;                                     // the type of event
handler on_llvm_kernel_before_15;                         // none
handler on_llvm_kernel;                                   // arguments
handler on_llvm_register;                                 // image
handler on_llvm_requires;                                 // flags
handler on_llvm_count_components, on_llvm_push_component; // none

// offload/reports.c
handler on_ompt_start; // none
