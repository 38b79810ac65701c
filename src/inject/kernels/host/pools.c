#include "inject/kernels/host/pools.h"

#include "inject/kernels/host/places.h"

#include <stdlib.h>

static struct rangemap pieces; // by start; none overlap

const struct piece *pools_at(uint64_t address) {
  const struct piece *piece = rangemap_at_or_below(&pieces, address).value;
  return piece && address - piece->start < piece->bytes ? piece : NULL;
}

const struct piece *pools_after(uint64_t address) { return rangemap_at_or_above(&pieces, address + 1).value; }

static struct piece *first_within(struct range range) {
  struct piece *piece = rangemap_at_or_above(&pieces, range.start).value;
  return piece && piece->start < range.end ? piece : NULL;
}

void pools_forget_within(struct range range) {
  const struct piece *before = pools_at(range.start);
  if (before) range.start = before->start;
  for (const struct piece *piece; (piece = first_within(range));)
    free(rangemap_remove(&pieces, piece->start));
}

static void release(const struct checked_call *call, struct range range) {
  for (struct piece *piece; (piece = first_within(range)); range.start = piece->start + 1)
    if (!piece->released_at) piece->released_at = places_of(call, NULL)->number;
}

void pools_note(const struct checked_call *call, bool acquires, uint64_t start, uint64_t bytes) {
  struct block *block = blocks_at(start);
  if (!block || block->is_freed || start >= block_range(block).end) return;
  uint64_t room = block_range(block).end - start;
  struct range range = {start, start + (!bytes ? 1 : bytes < room ? bytes : room)};
  if (!acquires) release(call, range);
  if (!acquires || !bytes) return;
  pools_forget_within(range);
  struct piece *piece = NEW(struct piece);
  *piece = (struct piece){start, range.end - start, places_of(call, NULL)->number, 0};
  rangemap_put(&pieces, start, piece);
  block->has_pieces = true;
}
