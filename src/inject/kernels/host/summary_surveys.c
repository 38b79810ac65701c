#include "inject/kernels/host/summary_surveys.h"

#include "inject/kernels/host/suballocations.h"

// A survey costs a launch, which pays only once kernels have been given this much of a block in all.
enum { LEAST_BLOCK_BYTES = 256 << 10, LEAST_BYTES_IN_ALL_USES = 4 << 20 };
enum { USE_SLOTS = 4093 }; // a prime

// How often a block has been an argument. A block that takes another's slot only makes that count start
// again.
static struct uses {
  uint64_t start, bytes;
  uint64_t generation; // it tells apart the blocks that come to lie at one address
  uint64_t count;
} uses[USE_SLOTS];

// The driver's allocations and its pools lie far apart, and the summary can cover only one of those places.
void summary_surveys_start(struct context *context) {
  struct pages *pages = &context->shadow.pages;
  if (pages->summary.was_tried) return;
  struct range largest = {pages->table, pages->table};
  RANGEMAP_EACH (entry, &allocations) {
    const struct allocation *allocation = entry.value;
    if (allocation->context == context && allocation_is_programs(allocation) &&
        allocation->bytes > range_bytes(largest))
      largest = allocation_range(allocation);
  }
  summary_start(&pages->summary, largest.start + range_bytes(largest) / 2);
  struct summary_place place = pages->summary.place;
  pages_fence_off(pages, (struct range){place.start, place.start + place.count});
}

// Returns how often it had been used before.
static uint64_t count_use(struct range block, uint64_t generation) {
  struct uses *slot = &uses[block.start / LEAST_BLOCK_BYTES % USE_SLOTS];
  if (slot->start != block.start || slot->bytes != range_bytes(block) || slot->generation != generation)
    *slot = (struct uses){block.start, range_bytes(block), generation, 0};
  return slot->count++;
}

// Most blocks are written by the first kernels that get them, or never wholly. So surveys grow ever rarer:
// they come after 0, 1, 2, 4, 8 and so on earlier uses.
static bool is_due(struct range block, uint64_t earlier_uses) {
  bool is_power_of_two = !(earlier_uses & (earlier_uses - 1));
  return is_power_of_two && (earlier_uses + 1) * range_bytes(block) >= LEAST_BYTES_IN_ALL_USES;
}

void summary_surveys_note_argument(struct context *context, uint64_t stream, uint64_t pointer) {
  const struct allocation *allocation = allocations_live_at(pointer);
  if (!allocation || allocation->context != context || allocation->bytes < LEAST_BLOCK_BYTES) return;
  // A graph that was made before the summary resets its blocks' shadow without lowering that.
  if (allocation->kind == ALLOCATION_IN_GRAPH) return;

  struct range block = allocation_range(allocation);
  uint64_t generation = allocation->made_at;
  if (allocation->has_suballocations) {
    const struct suballocation *suballocation = suballocations_at(pointer);
    if (!suballocation || suballocation->released_at || suballocation->bytes < LEAST_BLOCK_BYTES) return;
    block = suballocation_range(suballocation);
    generation = suballocation->serial;
  }
  uint64_t earlier_uses = count_use(block, generation);
  // A new tensor is in the summary as usable already, and its first kernel is the one that writes it.
  if (allocation->has_suballocations && !earlier_uses) return;
  if (is_due(block, earlier_uses)) summary_survey(&context->shadow.pages.summary, stream, block);
}
