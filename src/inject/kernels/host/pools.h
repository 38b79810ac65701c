// The blocks that pools announce inside the driver's. Everything here needs the lock.
//
// A pool takes a block back while kernels still use it, and relies on their order. So the shadow knows
// nothing of these blocks: they only narrow the windows of later launches.
#pragma once

#include "inject/kernels/host/blocks.h"

struct piece {
  uint64_t start, bytes;
  uint64_t acquired_at, released_at; // places; the second is 0 while it is live
};

static inline struct piece piece_of_whole(const struct block *block) {
  return (struct piece){block->start, block->bytes, 0, 0};
}

// A release with bytes is of every block in that range.
void pools_note(const struct checked_call *call, bool acquires, uint64_t start, uint64_t bytes);
void pools_forget_within(struct range range);

// One that was given back stays until its place is taken.
const struct piece *pools_at(uint64_t address);
const struct piece *pools_after(uint64_t address);
