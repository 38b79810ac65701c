// Finds how many of the low bits of each register are always 0, which spares tests of alignment.
#pragma once

#include "inject/kernels/ptx/analysis.h"

void alignments_find(struct analysis *analysis);

// Whether the register or variable is always a multiple of `bytes`, which is a power of two up to 16.
static inline bool alignments_is_multiple(const struct analysis *analysis, uint32_t name, uint32_t bytes) {
  return 1u << analysis->values.zero_bits[name] >= bytes;
}
