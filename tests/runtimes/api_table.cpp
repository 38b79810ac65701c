// Compiles the call table and the recorder's copies of CUDA's layouts against the toolkit's own headers.
// It has nothing to run: test_api_table.py compiles it where there is a toolkit.
#define __CUDA_API_VERSION_INTERNAL // declares every version of each function
#include "runtimes/calls.h"         // before the WITHOUT_ macros are defined

#include <cublasLt.h>
#include <cublasXt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusolverMg.h>
#include <cusolverRf.h>
#include <cusolverSp.h>
#include <cusparse.h>
#include <nccl.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#if __has_include(<cufile.h>)
#include <cufile.h>
#undef cuFileDriverClose // which stands for its second version
#else
#define WITHOUT_CUFILE_CALLS
#endif

#if CUDA_VERSION < 13050
#define WITHOUT_RECENT_CALLS
#endif

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 29, 0)
#define WITHOUT_RECENT_NCCL_CALLS
#endif

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 28, 0)
#define WITHOUT_NCCL_2_28_CALLS
#endif

#include "runtimes/cuda/cuda_abi.h"
#include "runtimes/cufile/cufile_abi.h"

#include <array>
#include <bit>
#include <type_traits>

struct parameter {
  size_t bytes, target_bytes; // the latter is 0 unless it points to a plain value
  bool is_float;
};

template <class T> constexpr parameter describe() {
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target>) return {sizeof(T), sizeof(Target), false};
  return {sizeof(T), 0, std::is_floating_point_v<T>};
}

// A structure of more than 16 bytes goes on the stack, and takes no register.
template <class Result, class... Parameters>
constexpr bool fits(Result (*)(Parameters...), size_t words, operands named) {
  const parameter parameters[] = {describe<Parameters>()..., {}};
  size_t small = 0, stacked = 0;
  for (size_t i = 0; i < sizeof...(Parameters); i++) {
    if (parameters[i].is_float || (parameters[i].bytes > 8 && parameters[i].bytes <= 16)) return false;
    parameters[i].bytes > 16 ? stacked += parameters[i].bytes / 8 : small++;
  }
  for (operand used : std::bit_cast<std::array<operand, sizeof named / sizeof(operand)>>(named)) {
    if (used.form == FORM_NONE || used.form == FORM_CONSTANT) continue;
    parameter p = parameters[used.value];
    if (used.form == FORM_SHORT) {
      if (p.bytes > 2) return false;
      continue;
    }
    size_t bytes = used.form == FORM_ARG || used.form == FORM_INT ? p.bytes : p.target_bytes;
    if (bytes != (used.form == FORM_ARG || used.form == FORM_OUT ? 8 : 4)) return false;
  }
  return words == (stacked ? (small > 6 ? small : 6) + stacked : small);
}

// C++ wants designated initialisers in the order of the fields, so each of a row's becomes an assignment.
#undef ARG
#undef INT
#undef SHORT
#undef OUT
#undef OUT_INT
#undef CONSTANT
#define ARG(n) (operand{FORM_ARG, n})
#define INT(n) (operand{FORM_INT, n})
#define SHORT(n) (operand{FORM_SHORT, n})
#define OUT(n) (operand{FORM_OUT, n})
#define OUT_INT(n) (operand{FORM_OUT_INT, n})
#define CONSTANT(n) (operand{FORM_CONSTANT, n})
#define ASSIGN(a, b, c, d, e, f, g, h, i, ...)                                                               \
  named a, named b, named c, named d, named e, named f, named g, named h, named i
#define OPERANDS(...)                                                                                        \
  [] {                                                                                                       \
    operands named{};                                                                                        \
    ASSIGN(__VA_ARGS__, , , , , , , , );                                                                     \
    return named;                                                                                            \
  }()

// C++ has overloads of these for the types of CUDA 10, so their names alone do not say which is meant.
// test_api_table.py compares their parameters with the header's text.
#define WITHOUT_OVERLOADED_CALLS
#define WITHOUT_GRAPHICS_CALLS
#define TABLE_ROWS "declared_runtimes.def"
#define ENTRY(name, declared_as, words, type, handler, hook, traits, ...)                                    \
  static_assert(fits(static_cast<decltype(&declared_as)>(nullptr), words, OPERANDS(__VA_ARGS__)), #name);
#include "runtimes/table.def"

#define NEEDS(name, arguments)                                                                               \
  static_assert(fits(static_cast<decltype(&name)>(nullptr), arguments, {}), #name);
#define WANTS NEEDS
#include "inject/kernels/shadow/driver.def"

#ifdef PLANT_A_WRONG_ROW
static_assert(fits(&cuMemAlloc_v2, 2, OPERANDS(.handle = OUT(0), .bytes = INT(1))), "cuMemAlloc_v2");
#endif

#define SAME(ours, our_field, theirs, their_field)                                                           \
  static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field))
SAME(abi_copy_2d, from.memory, CUDA_MEMCPY2D, srcMemoryType);
SAME(abi_copy_2d, from.device, CUDA_MEMCPY2D, srcDevice);
SAME(abi_copy_2d, to.host, CUDA_MEMCPY2D, dstHost);
SAME(abi_copy_2d, to.pitch, CUDA_MEMCPY2D, dstPitch);
SAME(abi_copy_2d, height, CUDA_MEMCPY2D, Height);
SAME(abi_copy_3d, from.device, CUDA_MEMCPY3D, srcDevice);
SAME(abi_copy_3d, to.rows, CUDA_MEMCPY3D, dstHeight);
SAME(abi_copy_3d, depth, CUDA_MEMCPY3D, Depth);
SAME(abi_copy_3d, to.pitch, CUDA_MEMCPY3D_PEER, dstPitch);
SAME(abi_copy_3d, depth, CUDA_MEMCPY3D_PEER, Depth);
SAME(abi_array_2d, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
SAME(abi_array_3d, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
SAME(abi_external_buffer, size, CUDA_EXTERNAL_MEMORY_BUFFER_DESC, size);
SAME(abi_allocation_node, bytes, CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
SAME(abi_node, allocation.address, CUgraphNodeParams, alloc.dptr);
SAME(abi_launch, stream, CUlaunchConfig, hStream);
SAME(abi_kernel_node, arguments, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams);
SAME(abi_node, kernel.kernel, CUgraphNodeParams, kernel.kern);
SAME(abi_node, fill.unit, CUgraphNodeParams, memset.elementSize);
SAME(abi_node, fill.height, CUgraphNodeParams, memset.height);
SAME(abi_node, copy.copy, CUgraphNodeParams, memcpy.copyParams);
SAME(abi_node, freed, CUgraphNodeParams, free.dptr);
SAME(abi_node, child.ownership, CUgraphNodeParams, graph.ownership);

#define EQUAL(ours, theirs) static_assert(int(ours) == int(theirs))
EQUAL(ABI_DEVICE_PROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
EQUAL(ABI_DEVICE_THREADS_OF_A_PROCESSOR, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
EQUAL(ABI_DEVICE_HOST_NODE, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID);
EQUAL(ABI_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
EQUAL(ABI_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
EQUAL(ABI_LOCATION_HOST_NODE, CU_MEM_LOCATION_TYPE_HOST_NUMA);
EQUAL(ABI_ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME(abi_memory_properties, location.id, CUmemAllocationProp, location.id);
SAME(abi_memory_access, flags, CUmemAccessDesc, flags);
static_assert(sizeof(abi_memory_properties) == sizeof(CUmemAllocationProp));
EQUAL(ABI_MEMORY_HOST, CU_MEMORYTYPE_HOST);
EQUAL(ABI_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE);
EQUAL(ABI_MEMORY_ARRAY, CU_MEMORYTYPE_ARRAY);
EQUAL(ABI_NODE_CHILD_GRAPH, CU_GRAPH_NODE_TYPE_GRAPH);
EQUAL(ABI_NODE_ALLOCATION, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
EQUAL(ABI_NODE_FREE, CU_GRAPH_NODE_TYPE_MEM_FREE);
EQUAL(ABI_CHILD_GRAPH_MOVED, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
EQUAL(ABI_USER_OBJECT_MOVED, CU_GRAPH_USER_OBJECT_MOVE);
EQUAL(ABI_CAPTURE_ACTIVE, CU_STREAM_CAPTURE_STATUS_ACTIVE);
EQUAL(ABI_LIMIT_STACK, CU_LIMIT_STACK_SIZE);
EQUAL(ABI_POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
EQUAL(ABI_DEVICE_REACHES_PAGEABLE, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
EQUAL(ABI_LIMIT_HEAP, CU_LIMIT_MALLOC_HEAP_SIZE);
EQUAL(ABI_OPERAND_POINTER, CU_MEMCPY_OPERAND_TYPE_POINTER);
SAME(abi_copy_operands, to.layer_height, CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight);
SAME(abi_copy_operands, depth, CUDA_MEMCPY3D_BATCH_OP, extent.depth);
#if CUDA_VERSION >= 13050
EQUAL(ABI_NODE_COPY_BATCH, CU_GRAPH_NODE_TYPE_MEMCPY_BATCH);
SAME(abi_node, copy_batch.to, CUgraphNodeParams, memcpyBatch.dsts);
SAME(abi_node, copy_batch.bytes, CUgraphNodeParams, memcpyBatch.sizes);
#endif
EQUAL(ABI_NODE_KERNEL, CU_GRAPH_NODE_TYPE_KERNEL);
EQUAL(ABI_NODE_COPY, CU_GRAPH_NODE_TYPE_MEMCPY);
EQUAL(ABI_NODE_FILL, CU_GRAPH_NODE_TYPE_MEMSET);
EQUAL(ABI_NODE_MEMORY_OPERATIONS, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
EQUAL(ABI_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
EQUAL(ABI_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
EQUAL(ABI_SYMBOL_NOT_FOUND, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
EQUAL(ABI_EVENT_WITHOUT_TIMING, CU_EVENT_DISABLE_TIMING);
EQUAL(ABI_REGISTER_FOR_DEVICE, CU_MEMHOSTREGISTER_DEVICEMAP);
EQUAL(ABI_POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
EQUAL(ABI_POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED);
EQUAL(ABI_CONTEXT_SYNC_MEMOPS, CU_CTX_SYNC_MEMOPS);
EQUAL(ABI_POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
EQUAL(ABI_DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
EQUAL(ABI_DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
EQUAL(ABI_JIT_THREADS_IN_BLOCK, CU_JIT_THREADS_PER_BLOCK);
EQUAL(ABI_JIT_OPTIMISATION, CU_JIT_OPTIMIZATION_LEVEL);
EQUAL(ABI_JIT_CACHE_MODE, CU_JIT_CACHE_MODE);
EQUAL(ABI_JIT_CACHE_GLOBALLY, CU_JIT_CACHE_OPTION_CG);
EQUAL(ABI_JIT_MOST_REGISTERS, CU_JIT_MAX_REGISTERS);
EQUAL(ABI_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER);
EQUAL(ABI_JIT_ERROR_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
#if CUDA_VERSION >= 13000
EQUAL(ABI_JIT_LEAST_BLOCKS, CU_JIT_MIN_CTA_PER_SM);
EQUAL(ABI_JIT_MOST_THREADS_IN_BLOCK, CU_JIT_MAX_THREADS_PER_BLOCK);
EQUAL(ABI_JIT_OVERRIDE_DIRECTIVES, CU_JIT_OVERRIDE_DIRECTIVE_VALUES);
#endif
EQUAL(ABI_INPUT_CUBIN, CU_JIT_INPUT_CUBIN);
EQUAL(ABI_INPUT_PTX, CU_JIT_INPUT_PTX);
EQUAL(ABI_INPUT_FATBIN, CU_JIT_INPUT_FATBINARY);
EQUAL(ABI_INPUT_OBJECT, CU_JIT_INPUT_OBJECT);
EQUAL(ABI_INPUT_LIBRARY, CU_JIT_INPUT_LIBRARY);
EQUAL(ABI_JIT_LINK_CUBIN, NVJITLINK_INPUT_CUBIN);
EQUAL(ABI_JIT_LINK_PTX, NVJITLINK_INPUT_PTX);
EQUAL(ABI_JIT_LINK_LTO_IR, NVJITLINK_INPUT_LTOIR);
EQUAL(ABI_JIT_LINK_FATBIN, NVJITLINK_INPUT_FATBIN);
EQUAL(ABI_JIT_LINK_OBJECT, NVJITLINK_INPUT_OBJECT);
EQUAL(ABI_JIT_LINK_LIBRARY, NVJITLINK_INPUT_LIBRARY);
EQUAL(ABI_JIT_LINK_ANY, NVJITLINK_INPUT_ANY);
#define CONSTANT_IS(name, number) EQUAL(number, name);
#define DATA_TYPE_IS(name, number, ...) EQUAL(number, CUDA_##name);
#define COMPUTE_TYPE_IS(name, number, ...) EQUAL(number, CUBLAS_COMPUTE_##name);
#define NCCL_TYPE_IS(name, number, ...) EQUAL(number, name);
#if CUDA_VERSION >= 13000
ABI_CUBLAS_CONSTANTS(CONSTANT_IS)
ABI_DATA_TYPES(DATA_TYPE_IS)
ABI_COMPUTE_TYPES(COMPUTE_TYPE_IS)
ABI_NCCL_TYPES(NCCL_TYPE_IS)
#endif
EQUAL(ABI_EVENT_IS_EXTERNAL, CU_EVENT_RECORD_EXTERNAL);
EQUAL(ABI_EVENT_IS_EXTERNAL, CU_EVENT_WAIT_EXTERNAL);
EQUAL(ABI_LAUNCH_PROGRAMMATIC_EVENT, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT);
EQUAL(ABI_LAUNCH_COMPLETION_EVENT, CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT);
EQUAL(ABI_WAIT_VALUE_32, CU_STREAM_MEM_OP_WAIT_VALUE_32);
EQUAL(ABI_WRITE_VALUE_32, CU_STREAM_MEM_OP_WRITE_VALUE_32);
EQUAL(ABI_FLUSH_REMOTE_WRITES, CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES);
EQUAL(ABI_WAIT_VALUE_64, CU_STREAM_MEM_OP_WAIT_VALUE_64);
EQUAL(ABI_WRITE_VALUE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64);
EQUAL(ABI_MEMORY_BARRIER, CU_STREAM_MEM_OP_BARRIER);
EQUAL(ABI_NODE_HOST, CU_GRAPH_NODE_TYPE_HOST);
EQUAL(ABI_NODE_EVENT_WAIT, CU_GRAPH_NODE_TYPE_WAIT_EVENT);
EQUAL(ABI_NODE_EVENT_RECORD, CU_GRAPH_NODE_TYPE_EVENT_RECORD);
EQUAL(ABI_NODE_SEMAPHORE_SIGNAL, CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL);
EQUAL(ABI_NODE_SEMAPHORE_WAIT, CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT);
EQUAL(ABI_DEVICE_USES_HOST_PAGE_TABLES, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
EQUAL(ABI_SOURCE_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
static_assert(sizeof(abi_copy_attributes) == sizeof(CUmemcpyAttributes));
EQUAL(ABI_PINNED_WRITE_COMBINED, CU_MEMHOSTALLOC_WRITECOMBINED);
SAME(abi_launch, attributes, CUlaunchConfig, attrs);
SAME(abi_launch, attribute_count, CUlaunchConfig, numAttrs);
SAME(abi_launch_attribute, event, CUlaunchAttribute, value.programmaticEvent.event);
SAME(abi_launch_attribute, event, CUlaunchAttribute, value.launchCompletionEvent.event);
static_assert(sizeof(abi_launch_attribute) == sizeof(CUlaunchAttribute));
SAME(abi_memory_operation, address, CUstreamBatchMemOpParams, waitValue.address);
SAME(abi_memory_operation, value, CUstreamBatchMemOpParams, writeValue.value64);
static_assert(sizeof(abi_memory_operation) == sizeof(CUstreamBatchMemOpParams));
EQUAL(ABI_LAUNCH_EXTRA_END, CU_LAUNCH_PARAM_END_AS_INT);
EQUAL(ABI_LAUNCH_EXTRA_BUFFER, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
EQUAL(ABI_LAUNCH_EXTRA_BUFFER_SIZE, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
EQUAL(ABI_NCCL_IN_PROGRESS, ncclInProgress);
EQUAL(ABI_NCCL_NO_COLOUR, NCCL_SPLIT_NOCOLOR);

#define STATUS(code, class, name, meaning, hint) EQUAL(code, name);
#define TABLE_ROWS "declared_runtimes.def"
#include "runtimes/table.def"

#ifndef WITHOUT_CUFILE_CALLS
EQUAL(ABI_CUFILE_DESCRIPTOR, CU_FILE_HANDLE_TYPE_OPAQUE_FD);
EQUAL(ABI_CUFILE_READ, CUFILE_READ);
SAME(abi_cufile_file, descriptor, CUfileDescr_t, handle.fd);
SAME(abi_cufile_request, buffer, CUfileIOParams_t, u.batch.devPtr_base);
SAME(abi_cufile_request, buffer_offset, CUfileIOParams_t, u.batch.devPtr_offset);
SAME(abi_cufile_request, bytes, CUfileIOParams_t, u.batch.size);
SAME(abi_cufile_request, file, CUfileIOParams_t, fh);
SAME(abi_cufile_request, operation, CUfileIOParams_t, opcode);
static_assert(sizeof(abi_cufile_request) == sizeof(CUfileIOParams_t));
SAME(abi_cufile_properties, direct_filesystems, CUfileDrvProps_t, nvfs.dstatusflags);
#ifndef WITHOUT_RECENT_CALLS
SAME(abi_cufile_piece, bytes, CUfileIOVec_t, len);
static_assert(sizeof(abi_cufile_piece) == sizeof(CUfileIOVec_t));
#endif
#endif

#if __has_include(<cupti_activity.h>)
#include "inject/record/profile/activity_abi.h"
#include <cupti_activity.h>
EQUAL(ACTIVITY_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
EQUAL(ACTIVITY_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
EQUAL(ACTIVITY_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
EQUAL(ACTIVITY_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
EQUAL(ACTIVITY_FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
#define ACTIVITY(ours, theirs)                                                                               \
  SAME(ours, start, theirs, start);                                                                          \
  SAME(ours, end, theirs, end);                                                                              \
  SAME(ours, device, theirs, deviceId);                                                                      \
  SAME(ours, stream, theirs, streamId)
#define KERNEL(theirs)                                                                                       \
  ACTIVITY(activity_kernel, theirs);                                                                         \
  SAME(activity_kernel, name, theirs, name)
#define TRANSFER(theirs)                                                                                     \
  ACTIVITY(activity_transfer, theirs);                                                                       \
  SAME(activity_transfer, bytes, theirs, bytes)
KERNEL(CUpti_ActivityKernel4);
KERNEL(CUpti_ActivityKernel9);
#if CUDA_VERSION >= 13000
KERNEL(CUpti_ActivityKernel10);
TRANSFER(CUpti_ActivityMemcpy6);
#endif
#ifndef WITHOUT_RECENT_CALLS
KERNEL(CUpti_ActivityKernel11);
KERNEL(CUpti_ActivityKernel12);
KERNEL(CUpti_ActivityKernel13);
TRANSFER(CUpti_ActivityMemcpy7);
TRANSFER(CUpti_ActivityMemset5);
TRANSFER(CUpti_ActivityMemcpyPtoP5);
SAME(activity_transfer, direction, CUpti_ActivityMemcpy7, copyKind);
#endif
TRANSFER(CUpti_ActivityMemcpy5);
TRANSFER(CUpti_ActivityMemset4);
TRANSFER(CUpti_ActivityMemcpyPtoP4);
SAME(activity_transfer, direction, CUpti_ActivityMemcpy5, copyKind);
#endif
