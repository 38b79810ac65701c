// The few CUDA constants and layouts that the recorder reads, so that it builds without the toolkit.
// tests/api_table.cpp compares them with cuda.h.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef CUDA_VERSION
enum {
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_NOT_READY = 600,
};
#endif

enum {
  ABI_MEMORY_HOST = 1,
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
};

struct abi_copy_2d {
  struct abi_side_2d {
    size_t x, y;
    int memory;
    uint64_t host, device, array;
    size_t pitch;
  } from, to;
  size_t width, height;
};

struct abi_copy_3d {
  struct abi_side_3d {
    size_t x, y, z, level;
    int memory;
    uint64_t host, device, array, context;
    size_t pitch, rows;
  } from, to;
  size_t width, height, depth;
};

struct abi_array_2d {
  size_t width, height;
  unsigned format, channels;
};

struct abi_array_3d {
  size_t width, height, depth;
  unsigned format, channels, flags;
};

struct abi_external_buffer {
  uint64_t offset, size;
};

struct abi_allocation_node {
  uint64_t pool_and_access[13];
  size_t bytes;
  uint64_t address;
};

struct abi_node {
  int type, reserved[3];
  union {
    struct abi_allocation_node allocation;
    uint64_t freed;
    struct {
      uint64_t graph;
      int ownership;
    } child;
  };
};
