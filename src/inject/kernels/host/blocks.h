// The program's blocks, from their allocation until they leave the quarantine. Everything here needs the
// lock.
//
// A block is padded at its end only, so its address is the driver's own, as IPC and peers need.
#pragma once

#include "inject/kernels/host/contexts.h"

enum block_kind { BLOCK_DEVICE, BLOCK_POOL, BLOCK_MANAGED, BLOCK_PINNED };

struct block {
  struct context *context;
  enum block_kind kind;
  uint64_t start, bytes, padded_bytes;
  bool is_freed;
  bool shares_shadow; // its whole pages have none of their own
  bool has_pieces;    // a pool has announced blocks inside it
  bool is_judged;     // whether it was used has been reported, or cannot be told
  uint64_t promise;   // the identity of a stream in which it is about to be marked as wholly written, or 0
  uint64_t unchecked_launches; // its context's, when its guards were last known to be whole
  uint64_t handed_at;          // the place of the last unchecked launch that was given it, or 0
  bool is_handed;              // it is on its context's list of those
  uint64_t freed_event;        // for a free in stream order
  struct block *spacer;        // a block of no bytes that guards its start, or NULL
  struct block *next_freed;
};

static inline struct range block_range(const struct block *block) {
  return (struct range){block->start, block->start + block->bytes};
}
static inline bool block_may_be_unwritten(const struct block *block) {
  return rangemap_get(&block->context->unwritten, block->start);
}

// Set once memory may be written by a context other than its own.
extern bool blocks_are_born_written;

// Starts to follow a block that the driver has just given. NULL, with that reported, if it cannot.
// `stream` is the one in whose order a pool's block was allocated.
struct block *blocks_add(struct block block, uint64_t stream);

// The block that holds the address, in its bytes or its padding.
struct block *blocks_at(uint64_t address);
// The first block of any bytes that starts after the address.
struct block *blocks_after(uint64_t address);
// The block that an access at this address most likely meant.
struct block *blocks_near(uint64_t address);

// Holds a freed block back. Without a stream, all work that could use it must be done.
void blocks_quarantine(struct block *block, uint64_t stream);
// Stops following a block, which the caller frees.
void blocks_forget(struct block *block);

// Reports what is left to say of the context's blocks. With `ending`, also stops following them.
void blocks_conclude(struct context *context, bool ending);

// Frees some of what we hold, least useful first, for the sake of a request of this size (0 if unknown).
// False if nothing more would help.
bool blocks_give_up_memory(uint64_t wanted);
