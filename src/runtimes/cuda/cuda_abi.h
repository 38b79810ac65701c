// The few CUDA constants and layouts that the recorder reads, so that it builds without the toolkit.
// tests/runtimes/api_table.cpp compares them with cuda.h.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef CUDA_VERSION
enum {
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_NOT_READY = 600,
  CUDA_ERROR_ILLEGAL_ADDRESS = 700,
  CUDA_ERROR_INVALID_ADDRESS_SPACE = 717,
};
#endif

enum {
  ABI_MEMORY_HOST = 1,
  ABI_MEMORY_DEVICE = 2,
  ABI_MEMORY_ARRAY = 3,
  ABI_NODE_CHILD_GRAPH = 4,
  ABI_NODE_ALLOCATION = 10,
  ABI_NODE_FREE = 11,
  ABI_CHILD_GRAPH_MOVED = 1,
  ABI_USER_OBJECT_MOVED = 1,
  ABI_CAPTURE_ACTIVE = 1,
  ABI_STREAM_PER_THREAD = 2,
  ABI_FATBIN_WRAPPER_MAGIC = 0x466243B1,
  ABI_NCCL_IN_PROGRESS = 7,
  ABI_NCCL_NO_COLOUR = -1,
  ABI_SYMBOL_NOT_FOUND = 1,
};

// For the order of streams.
enum {
  ABI_EVENT_IS_EXTERNAL = 1, // in a capture, the record or the wait becomes a node of the graph
  ABI_LAUNCH_PROGRAMMATIC_EVENT = 7,
  ABI_LAUNCH_COMPLETION_EVENT = 12,
  ABI_WAIT_VALUE_32 = 1,
  ABI_WRITE_VALUE_32 = 2,
  ABI_FLUSH_REMOTE_WRITES = 3,
  ABI_WAIT_VALUE_64 = 4,
  ABI_WRITE_VALUE_64 = 5,
  ABI_MEMORY_BARRIER = 6,
  ABI_NODE_HOST = 3,
  ABI_NODE_EVENT_WAIT = 6,
  ABI_NODE_EVENT_RECORD = 7,
  ABI_NODE_SEMAPHORE_SIGNAL = 8,
  ABI_NODE_SEMAPHORE_WAIT = 9,
  ABI_PINNED_WRITE_COMBINED = 4,
  ABI_SOURCE_IN_STREAM_ORDER = 1,
  ABI_DEVICE_USES_HOST_PAGE_TABLES = 100,
};

// For the kernel checker.
enum {
  ABI_NODE_KERNEL = 0,
  ABI_NODE_COPY = 1,
  ABI_NODE_FILL = 2,
  ABI_NODE_MEMORY_OPERATIONS = 12,
  ABI_NODE_COPY_BATCH = 14,
  ABI_OPERAND_POINTER = 1,
  ABI_CAPTURE_RELAXED = 2,
  ABI_STREAM_LEGACY = 1,
  ABI_STREAM_NON_BLOCKING = 1,
  ABI_EVENT_WITHOUT_TIMING = 2,
  ABI_LIMIT_STACK = 0,
  ABI_LIMIT_HEAP = 2,
  ABI_REGISTER_FOR_DEVICE = 2,
  ABI_POINTER_MEMORY_TYPE = 2,
  ABI_POINTER_IS_MANAGED = 8,
  ABI_POINTER_RANGE_START = 11,
  ABI_POINTER_RANGE_SIZE = 12,
  ABI_CONTEXT_SYNC_MEMOPS = 0x80,
  ABI_DEVICE_PROCESSORS = 16,
  ABI_DEVICE_THREADS_OF_A_PROCESSOR = 39,
  ABI_DEVICE_MAJOR = 75,
  ABI_DEVICE_MINOR = 76,
  ABI_DEVICE_REACHES_PAGEABLE = 88,
  ABI_DEVICE_HOST_NODE = 134,
  ABI_ALLOCATION_PINNED = 1,
  ABI_LOCATION_DEVICE = 1,
  ABI_LOCATION_HOST_NODE = 3,
  ABI_ACCESS_READ_WRITE = 3,
  ABI_JIT_MOST_REGISTERS = 0,
  ABI_JIT_THREADS_IN_BLOCK = 1,
  ABI_JIT_ERROR_LOG = 5,
  ABI_JIT_ERROR_LOG_BYTES = 6,
  ABI_JIT_OPTIMISATION = 7,
  ABI_JIT_CACHE_MODE = 14,
  ABI_JIT_CACHE_GLOBALLY = 1,
  ABI_JIT_LEAST_BLOCKS = 31,
  ABI_JIT_MOST_THREADS_IN_BLOCK = 32,
  ABI_JIT_OVERRIDE_DIRECTIVES = 33,
  ABI_INPUT_CUBIN = 0,
  ABI_INPUT_PTX = 1,
  ABI_INPUT_FATBIN = 2,
  ABI_INPUT_OBJECT = 3,
  ABI_INPUT_LIBRARY = 4,
  ABI_JIT_LINK_CUBIN = 1,
  ABI_JIT_LINK_PTX = 2,
  ABI_JIT_LINK_LTO_IR = 3,
  ABI_JIT_LINK_FATBIN = 4,
  ABI_JIT_LINK_OBJECT = 5,
  ABI_JIT_LINK_LIBRARY = 6,
  ABI_JIT_LINK_ANY = 10,
};

// CUDA_MEMCPY2D
struct abi_copy_2d {
  struct abi_side_2d {
    size_t x, y;
    int memory;
    uint64_t host, device, array;
    size_t pitch;
  } from, to;
  size_t width, height;
};

// CUDA_MEMCPY3D, and CUDA_MEMCPY3D_PEER
struct abi_copy_3d {
  struct abi_side_3d {
    size_t x, y, z, level;
    int memory;
    uint64_t host, device, array, context;
    size_t pitch, rows;
  } from, to;
  size_t width, height, depth;
};

// The start of CUDA_MEMCPY3D_BATCH_OP. Between pointers its lengths are in bytes, and 0 means tightly packed.
struct abi_copy_operands {
  struct abi_operand {
    int type;
    uint64_t pointer; // this and the rest are for ABI_OPERAND_POINTER
    size_t row_length, layer_height;
    uint64_t location;
  } from, to;
  size_t width, height, depth;
};

// The start of CUDA_MEMCPY_BATCH_NODE_PARAMS_V1
struct abi_copy_batch_node {
  size_t count;
  const uint64_t *to, *from;
  const size_t *bytes;
};

// CUDA_ARRAY_DESCRIPTOR
struct abi_array_2d {
  size_t width, height;
  unsigned format, channels;
};

// CUDA_ARRAY3D_DESCRIPTOR
struct abi_array_3d {
  size_t width, height, depth;
  unsigned format, channels, flags;
};

// The start of CUDA_EXTERNAL_MEMORY_BUFFER_DESC
struct abi_external_buffer {
  uint64_t offset, size;
};

// CUmemLocation
struct abi_location {
  int type, id;
};

// CUmemcpyAttributes
struct abi_copy_attributes {
  int source_order;
  struct abi_location source_hint, destination_hint;
  unsigned flags;
};

// CUmemAllocationProp
struct abi_memory_properties {
  int type, handle_types;
  struct abi_location location;
  uint64_t for_windows, flags;
};

// CUmemAccessDesc
struct abi_memory_access {
  struct abi_location location;
  int flags;
};

// CUDA_MEM_ALLOC_NODE_PARAMS
struct abi_allocation_node {
  uint64_t pool_and_access[13];
  size_t bytes;
  uint64_t address;
};

// CUlaunchAttribute, with the value that those have which record an event
struct abi_launch_attribute {
  int id;
  uint64_t event;
  uint64_t rest[7];
};

// CUlaunchConfig
struct abi_launch {
  uint32_t grid_then_block[6], shared_bytes;
  uint64_t stream;
  const struct abi_launch_attribute *attributes;
  uint32_t attribute_count;
};

// CUstreamBatchMemOpParams, as it is for a wait or a write
struct abi_memory_operation {
  int type;
  uint64_t address, value;
  uint64_t rest[3];
};

// The start of CUDA_KERNEL_NODE_PARAMS
struct abi_kernel_node {
  uint64_t function;
  uint32_t grid_then_block[6], shared_bytes;
  void **arguments, **extra;
  uint64_t kernel; // not in the first version
};

// The names in a launch's list of extras, each of which but the last is followed by its value.
enum { ABI_LAUNCH_EXTRA_END = 0, ABI_LAUNCH_EXTRA_BUFFER = 1, ABI_LAUNCH_EXTRA_BUFFER_SIZE = 2 };

// CUDA_MEMSET_NODE_PARAMS
struct abi_fill_node {
  uint64_t to;
  size_t pitch;
  unsigned value, unit;
  size_t width, height;
};

// CUgraphNodeParams, whose `type` is an ABI_NODE_ constant
struct abi_node {
  int type, reserved[3];
  union {
    struct abi_allocation_node allocation;
    struct abi_kernel_node kernel;
    struct abi_fill_node fill;
    struct abi_copy_batch_node copy_batch;
    struct {
      uint64_t flags, context;
      struct abi_copy_3d copy;
    } copy;
    uint64_t freed;
    struct {
      uint64_t graph;
      int ownership;
    } child;
  };
};
