// Where the driver's 2D and 3D copies lie in memory, for the recorder and the kernel checker alike.
#pragma once

#include "runtimes/cuda/cuda_abi.h"

// The address of the first byte that a copy touches on this side, or 0 for an array, which has no address.
static inline uint64_t copy_side_start(const struct abi_side_3d *side) {
  if (side->memory == ABI_MEMORY_ARRAY) return 0;
  uint64_t base = side->memory == ABI_MEMORY_HOST ? side->host : side->device;
  return base + (side->z * side->rows + side->y) * side->pitch + side->x;
}

static inline struct abi_side_3d copy_side_as_3d(const struct abi_side_2d *side) {
  return (struct abi_side_3d){.x = side->x,
                              .y = side->y,
                              .memory = side->memory,
                              .host = side->host,
                              .device = side->device,
                              .pitch = side->pitch};
}

static inline struct abi_copy_3d copy_as_3d(const struct abi_copy_2d *copy) {
  return (struct abi_copy_3d){.from = copy_side_as_3d(&copy->from),
                              .to = copy_side_as_3d(&copy->to),
                              .width = copy->width,
                              .height = copy->height,
                              .depth = 1};
}
