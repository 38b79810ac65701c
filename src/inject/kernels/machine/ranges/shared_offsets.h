// The offsets in shared memory that each access can reach, as far as the code alone tells. Most accesses are
// indexed by the thread, by constants and by masked values, so many need no check at all.
#pragma once

#include "inject/kernels/machine/isa/code.h"

struct shared_offsets {
  uint32_t lowest, highest; // of the access's first byte
  uint32_t alignment;       // 0 if nothing is known
};

// One item for each instruction, which the caller frees. `most_threads` is for a thread block.
struct shared_offsets *shared_offsets_find(const struct code *code, uint32_t most_threads);
