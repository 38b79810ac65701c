// Seals tell bytes that were changed unseen from bytes that are stale. shadow.h explains them.
#pragma once

#include "inject/watch/shadow.h"

// Makes room for the list of blocks that await their seals. Needs the lock. False if the watch had to stop.
bool seals_prepare(void);

void seals_queue_block(struct chunk *chunk, uintptr_t address);

// To be called after a cell has become CELL_UNSEALED.
static inline void seals_request(struct chunk *chunk, uintptr_t address) {
  if (!atomic_load_explicit(&chunk->awaits_seal[address % CHUNK_BYTES / BLOCK_BYTES], memory_order_relaxed))
    seals_queue_block(chunk, address);
}

// Seals every cell that awaits it. Needs the lock.
void seals_apply(void);

// Seals one cell now, over bytes that its memory has or is about to be given. Needs the lock.
void seals_make(uintptr_t host, uint32_t word);

// Whether the cell at `host` was sealed over the four bytes that are now at `memory`.
bool seals_fit(uintptr_t host, uintptr_t memory);
