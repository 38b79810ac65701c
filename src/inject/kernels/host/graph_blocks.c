#include "inject/kernels/host/graph_blocks.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/streams.h"

#include <stdlib.h>

struct graph_block {
  uint64_t start;
  uint64_t graph;                    // the one whose node allocates it
  LIST(uint64_t) holders;            // that graph, and the executable graphs that were made from it
  uint64_t acquired_at, released_at; // call sites; the second is 0 while it may be live
  bool is_freed_by_its_graph;
  bool is_merged; // it stands for several that share addresses, so its lifetime is not followed
};

static struct rangemap blocks; // by start
_Atomic bool graph_blocks_have_orphans;
static struct { uint64_t context_serial, epoch; } last_launch;

// NULL if its context has ended.
static struct allocation *allocation_of(const struct graph_block *block) {
  struct allocation *allocation = rangemap_get(&allocations, block->start);
  return allocation && allocation->kind == ALLOCATION_IN_GRAPH ? allocation : NULL;
}

static void forget(struct graph_block *block) {
  struct allocation *allocation = allocation_of(block);
  if (allocation) {
    faults_collect(allocation->context); // while the allocation can still be named
    allocations_forget(allocation);
  }
  rangemap_remove(&blocks, block->start);
  free(block->holders.items);
  free(block);
}

static bool is_held_by(const struct graph_block *block, uint64_t graph) {
  LIST_EACH (holder, block->holders)
    if (*holder == graph) return true;
  return false;
}

// A graph gives the addresses of what it has freed to its later allocations. The shadow has one state for all
// of a launch, so those become one allocation that covers them all. False if something else is in the way.
static bool take_in_overlapping(struct graph_block *block, struct allocation *wanted) {
  for (;;) {
    struct range padded = allocation_padded_range(wanted);
    const struct allocation *earlier = rangemap_at_or_below(&allocations, padded.end - 1).value;
    if (!earlier || allocation_padded_range(earlier).end <= padded.start) return true;
    struct graph_block *earlier_block = rangemap_get(&blocks, earlier->start);
    if (!earlier_block || earlier->kind != ALLOCATION_IN_GRAPH) return false;

    uint64_t end = greatest_of(allocation_range(wanted).end, allocation_range(earlier).end);
    uint64_t padded_end = greatest_of(padded.end, allocation_padded_range(earlier).end);
    wanted->start = least_of(wanted->start, earlier->start);
    wanted->bytes = end - wanted->start;
    wanted->padded_bytes = padded_end < end + LEAST_PADDING ? wanted->bytes : padded_end - wanted->start;
    block->is_merged = true;
    LIST_EACH (holder, earlier_block->holders)
      if (!is_held_by(block, *holder)) *LIST_ADD(block->holders) = *holder;
    forget(earlier_block);
  }
}

void graph_blocks_add(const struct checked_call *call, uint64_t graph, struct allocation wanted) {
  graph_blocks_forget_orphans();
  wanted.kind = ALLOCATION_IN_GRAPH;
  wanted.shares_shadow = true;
  struct graph_block block = {.graph = graph, .acquired_at = call_sites_of(call, NULL)->number};
  *LIST_ADD(block.holders) = graph;
  if (!take_in_overlapping(&block, &wanted)) {
    free(block.holders.items);
    return;
  }
  struct graph_block *of_ended_context = rangemap_get(&blocks, wanted.start);
  if (of_ended_context) forget(of_ended_context);
  block.start = wanted.start;
  struct graph_block *kept = NEW(struct graph_block);
  *kept = block;
  rangemap_put(&blocks, block.start, kept);
  if (!allocations_add(wanted, 0)) forget(kept);
}

// When another graph frees it is not followed.
void graph_blocks_note_free(const struct checked_call *call, uint64_t graph, uint64_t start) {
  struct graph_block *block = rangemap_get(&blocks, start);
  if (!block || block->is_merged || block->is_freed_by_its_graph || (graph && graph != block->graph)) return;
  block->released_at = call_sites_of(call, NULL)->number;
  block->is_freed_by_its_graph = graph != 0;
}

void graph_blocks_share(uint64_t graph, uint64_t heir) {
  RANGEMAP_EACH (entry, &blocks) {
    struct graph_block *block = entry.value;
    if (is_held_by(block, graph) && !is_held_by(block, heir)) *LIST_ADD(block->holders) = heir;
  }
}

void graph_blocks_let_go(uint64_t graph) {
  RANGEMAP_EACH (entry, &blocks) {
    struct graph_block *block = entry.value;
    size_t kept = 0;
    LIST_EACH (holder, block->holders)
      if (*holder != graph) block->holders.items[kept++] = *holder;
    block->holders.count = kept;
    if (block->graph == graph) block->graph = 0; // the handle may be used again
    if (!kept) graph_blocks_have_orphans = true;
  }
}

void graph_blocks_let_go_of_all(void) {
  RANGEMAP_EACH (entry, &blocks) {
    struct graph_block *block = entry.value;
    block->holders.count = 0;
    graph_blocks_have_orphans = true;
  }
}

void graph_blocks_forget_orphans(void) {
  if (!graph_blocks_have_orphans) return;
  graph_blocks_have_orphans = false;
  RANGEMAP_EACH (entry, &blocks) {
    struct graph_block *block = entry.value;
    if (!block->holders.count) forget(block);
  }
}

// A graph may also be launched by a kernel or as part of another, so any launch may have allocated any of
// them.
void graph_blocks_note_launch(const struct context *context) {
  last_launch.context_serial = context->serial;
  last_launch.epoch = context->epoch.number;
  RANGEMAP_EACH (entry, &blocks) {
    struct graph_block *block = entry.value;
    if (!block->is_freed_by_its_graph) block->released_at = 0;
  }
}

// A kernel in another stream may run while a graph does, and use its memory by agreement.
static bool follows_all_graphs(const struct context *context, uint64_t stream) {
  if (last_launch.context_serial != context->serial) return false;
  return last_launch.epoch != context->epoch.number || context->epoch.only_stream == stream_identity(stream);
}

struct suballocation graph_blocks_target(const struct allocation *allocation, uint64_t stream) {
  struct suballocation target = suballocation_of_whole(allocation);
  const struct graph_block *block = rangemap_get(&blocks, allocation->start);
  if (block && block->released_at && follows_all_graphs(allocation->context, stream)) {
    target.acquired_at = block->acquired_at;
    target.released_at = block->released_at;
  }
  return target;
}
