// The functions that the `handler` column of the table of calls names. A comment lists the operands and
// traits that each one reads (runtimes/calls.h). A row may leave out those in brackets.
#pragma once

#include "inject/record/core/api.h"

// generic.c
call_handler on_call;                    // records only a failure
call_handler on_probe;                   // the same, for a question to which failure is an ordinary answer
call_handler on_unrecorded;              // records nothing
call_handler on_acquire;                 // handle, [bytes]
call_handler on_acquire_without_context; // handle
call_handler on_acquire_each;            // handle (an array of them), count
call_handler on_retain;                  // handle, references
call_handler on_release;                 // handle, [bytes], [references]
call_handler on_release_in_context;      // handle
call_handler on_release_each;            // handle (an array of them), count

// cuda/cuda_start.c
call_handler on_cuda_init;
call_handler on_cuda_version; // answer
call_handler on_cuda_lookup;  // handle (the function), [answer] (where to say why there is none)

// cuda/cuda_driver.c
call_handler on_context_create;  // handle, context, device
call_handler on_context_reset;   // handle (a primary context goes by its device)
call_handler on_library_load;    // handle, description (the code)
call_handler on_context_release; // handle, [references]
call_handler on_green_context;   // handle
call_handler on_waiting_release; // as on_release, for a call that first waits for the GPU
call_handler on_plan_destroy;    // handle

// cuda/launches.c
call_handler on_launch; // [handle] (an executable graph), [stream] or [configuration]
call_handler on_multi_device_launch;

// cuda/streams.c
call_handler on_stream_create;  // handle, flags, [context] (a green one)
call_handler on_stream_destroy; // handle
call_handler on_context_switch; // CALL_IS_PROBE

// cuda/waits.c
call_handler on_context_wait;                       // [context]
call_handler on_stream_wait;                        // stream, CALL_ONLY_ASKS
call_handler on_event_wait;                         // handle, [parent] (a second event), CALL_ONLY_ASKS
call_handler on_unknown_order;                      // none
call_handler on_event_share;                        // handle, CALL_ACQUIRES
call_handler on_event_record, on_stream_wait_event; // handle, stream, [flags]
call_handler on_memory_flag;                        // stream, to, value, CALL_SIGNALS
call_handler on_memory_flags;                       // stream, description (the operations), count
call_handler on_semaphores;                         // stream, handle (an array of them), count, CALL_SIGNALS
call_handler on_graphics_unmap;                     // stream, handle (an array of them), count
call_handler on_stream_work;                        // [stream]

// cuda/host_functions.c
call_handler on_host_function, on_stream_callback; // stream

// cuda/captures.c
call_handler on_capture_end; // stream, [handle]
call_handler on_graph_edit, on_ordering_node;

// cuda/mpi.c
call_handler on_mpi_init;
call_handler on_mpi_send; // from, count, unit, [to], device or handle, CALL_IS_FORTRAN

// cuda/pinned.c
call_handler on_pinned_allocation;     // handle, bytes, [flags]
call_handler on_pinned_device_pointer; // handle

// cuda/copy_order.c
call_handler on_synchronous_memory; // [flags] (a context's)

// cuda/nccl.c
call_handler on_communicator;         // handle
call_handler on_child_communicator;   // handle, parent, [flags] (the colour)
call_handler on_communicator_poll;    // handle, answer (its state)
call_handler on_communicator_release; // handle
call_handler on_nccl_group_end;

// cuda/libraries.c
call_handler on_library_work; // work, and the operands that its describer reads (runtimes/describers.h)
call_handler on_library_group_start, on_library_group_drop;

// cuda/cuda_memory.c
call_handler on_pitched_allocation; // handle, pitch, width, height
call_handler on_imported_block;     // handle
call_handler on_external_buffer;    // handle, description
call_handler on_array_2d;           // handle, description
call_handler on_array_3d;           // handle, description, count (of mipmap levels)

// cuda/cuda_graphs.c
call_handler on_ordered_allocation;   // handle, bytes, stream
call_handler on_ordered_free;         // handle, stream
call_handler on_capture_begin;        // stream, [graph]
call_handler on_graph_derived;        // handle, graph (that it copies)
call_handler on_graph_update;         // handle, graph (that it copies)
call_handler on_allocation_node;      // graph, description
call_handler on_free_node;            // graph, handle
call_handler on_any_node;             // graph, description
call_handler on_user_object;          // handle, references
call_handler on_user_object_handover; // handle, references, flags

// cuda/transfers.c
call_handler on_copy;                // [to], [from], bytes, [attributes]
call_handler on_copy_2d, on_copy_3d; // description
call_handler on_copy_batch;          // to, from and bytes (arrays of them), count, the three for attributes
call_handler on_fill;                // to, value, unit, width, [pitch], height

// cuda/cufile.c
call_handler on_cufile_acquire, on_cufile_release; // [handle]
call_handler on_cufile_destroy;                    // handle
call_handler on_cufile_close;
call_handler on_cufile_buffer;    // handle, bytes
call_handler on_cufile_file;      // handle, description
call_handler on_cufile_io;        // file, handle (the buffer), bytes, offset, CALL_READS_FILE
call_handler on_cufile_vector_io; // file, description (the pieces), count, CALL_READS_FILE
call_handler on_cufile_queued_io; // file, handle (the buffer), CALL_READS_FILE
call_handler on_cufile_batch;     // description (the requests), count

// marks/marks.c
call_handler on_torch_out_of_memory; // none
call_handler on_torch_block;         // handle, bytes (negative for a release), device

// profile/device_times.c
call_handler on_other_profiler;

// offload/routines.c. A mapping's handle is its host address. Only OpenMP's routines name a device.
call_handler on_offload_allocation;    // bytes, [device]
call_handler on_openmp_free;           // handle, device
call_handler on_openmp_copy;           // to, from, bytes, offset, from_offset, device, from_device
call_handler on_openmp_fill;           // to, bytes, device
call_handler on_openmp_rectangle_copy; // device, from_device
call_handler on_map, on_unmap;         // handle, bytes, CALL_FINALIZES, CALL_ASSOCIATES
call_handler on_require;               // handle, bytes
call_handler on_attach;                // handle (the pointer's own address)
call_handler on_detach;                // the same, bytes, CALL_FINALIZES
call_handler on_association;           // handle, bytes, device, CALL_MAPS
call_handler on_presence_query;        // handle, bytes, [device]
call_handler on_address_query;         // handle, [device]
call_handler on_select_device;         // device, device_type
call_handler on_shutdown;              // device_type

// offload/queues.c. `stream` is the queue that waits; without it, the host does.
call_handler on_gomp_wait;  // stream, count (of the further arguments)
call_handler on_queue_wait; // [stream], [handle] (the queue that is awaited, or else all), CALL_ONLY_ASKS
call_handler on_queue_alias;

// offload/pretend.c
call_handler on_device_control, on_device_number, on_device_count; // device_type
call_handler on_device_property; // device_type, flags (the property), CALL_RETURNS_TEXT
call_handler on_device_type, on_openmp_device_count;

// offload/gomp.c. `count` is that of the clauses, and the next three arguments are their arrays.
call_handler on_gomp_compute, on_gomp_region_start;       // count
call_handler on_gomp_enter, on_gomp_exit, on_gomp_update; // count
call_handler on_gomp_enter_or_exit, on_gomp_declare;      // count
call_handler on_gomp_target_enter_or_exit;                // count, flags
call_handler on_gomp_register;                            // flags (the version), description (the code)
call_handler on_gomp_region_end;

// offload/llvm.c
call_handler on_llvm_data;     // CALL_MAPS, CALL_UNMAPS
call_handler on_llvm_kernel;   // description (its arguments)
call_handler on_llvm_register; // description (the image)
call_handler on_llvm_requires; // flags
call_handler on_llvm_kernel_before_15;
call_handler on_llvm_count_components, on_llvm_push_component;

// offload/reports.c
call_handler on_ompt_start;
