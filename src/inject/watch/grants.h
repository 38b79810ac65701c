// Decides when a load or a store gets a permit, and how far that reaches. For any thread, after an access
// that had none. Nothing here changes errno.
#pragma once

#include "inject/watch/permits.h"

// An access that is at most this far ahead of the last one continues a walk through memory.
enum { LONGEST_STEP = 64 };

// For a load whose cells were of no interest. The permit reaches as far as the neighbours' are not either.
void grants_offer_to_load(struct permit *permit, uintptr_t address, size_t bytes);
// For a store that is walking through memory. The permit reaches ahead over cells that all change alike.
void grants_offer_to_store(struct permit *permit, struct access access);

// For an access that was looked at closely, and was the same as the one before. Loops do that to scalars and
// array descriptors, and a further look would find nothing new.
void grants_repeat_load(struct permit *permit, uintptr_t address);
void grants_repeat_store(struct permit *permit, struct access access);

// Most misses of a load that jumps about are not worth a search.
static inline bool grants_are_due_to_load(struct permit *permit, uintptr_t address) {
  size_t count = atomic_load_explicit(&permit->count, memory_order_relaxed);
  bool has_walked_on = count >= LONGEST_STEP && address - (permit->start + count) < LONGEST_STEP;
  return has_walked_on || --permit->patience < 0;
}

// Follows the store's walk, and says whether that is long enough to be likely to go on.
static inline bool grants_are_due_to_store(struct permit *permit, uintptr_t address) {
  enum { SHORTEST_WALK = 2 * LONGEST_STEP };
  if (address - permit->last_miss > LONGEST_STEP) permit->run_start = address;
  permit->last_miss = address;
  return address - permit->run_start >= SHORTEST_WALK;
}
