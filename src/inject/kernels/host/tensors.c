// Follows each tensor from its making until another takes its memory.
#include "inject/kernels/host/tensors.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/tensor_table.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>

// The host runs ahead of the device by a few thousand launches at most, but a graph may be launched at any
// time.
enum { MOST_RETIRED = 1 << 14, MOST_RETIRED_FROM_GRAPHS = 1 << 17 };

// A pool leaves less than this free in memory that it gets for one tensor. More would be someone's arena.
enum { MOST_SPARE_BYTES = 20 << 20 };

// A kernel knows a pool's memory by a whole free word after a tensor's last (helpers.ptx).
enum { WORD_BYTES = 16, LEAST_EXACT_GAP_BYTES = 2 * WORD_BYTES };

struct tensor_table *tensor_table_of(struct context *context) {
  if (context->tensors) return context->tensors;
  context->tensors = NEW(struct tensor_table);
  context->tensors->extent.start = UINT64_MAX;
  *LIST_ADD(context->tensors->captures) = (struct capture){0};
  return context->tensors;
}

static void free_timeline(struct timeline *timeline) {
  rangemap_free(&timeline->queues, update_queue_free);
  rangemap_free(&timeline->waiting, NULL);
  rangemap_free(&timeline->unwritten, NULL);
}

static void free_ring(struct tensor_ring *ring) {
  LIST_EACH (tensor, ring->tensors) free(*tensor);
  free(ring->tensors.items);
}

void tensors_free(struct context *context) {
  struct tensor_table *table = context->tensors;
  if (!table) return;
  rangemap_free(&table->by_start, free);
  free_timeline(&table->running);
  free_timeline(&table->captured);
  rangemap_free(&table->late_deaths, NULL);
  free_ring(&table->retired);
  free_ring(&table->retired_from_graphs);
  rangemap_free(&table->captured_streams, NULL);
  free(table->captures.items);
  free(table->captured_blocks.items);
  free(table);
}

static const struct tensor *live_tensor_of(const struct context *context,
                                           const struct suballocation *memory) {
  const struct tensor *tensor =
      context->tensors ? rangemap_get(&context->tensors->by_start, memory->start) : NULL;
  if (!tensor || tensor->capture || tensor->memory.released_at) return NULL;
  return tensor->memory.serial == memory->serial ? tensor : NULL;
}

bool tensors_is_live(const struct context *context, const struct suballocation *memory) {
  return live_tensor_of(context, memory);
}

bool tensors_is_written(const struct context *context, const struct suballocation *memory) {
  const struct tensor *tensor = live_tensor_of(context, memory);
  return tensor && tensor->is_written;
}

struct update tensor_update(const struct tensor *tensor) {
  struct update update = {
      .start = tensor->memory.start,
      .usable_end = tensor_range(tensor).end,
      .end = tensor->block_end,
      .kind = tensor->is_written ? UPDATE_WRITTEN : UPDATE_UNWRITTEN,
  };
  if (update.end - update.usable_end < LEAST_EXACT_GAP_BYTES)
    update.usable_end = round_up(update.usable_end, WORD_BYTES);
  return update;
}

// The end of a tensor

// It needs no more marks.
static void end_life(struct context *context, struct tensor *tensor) {
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  rangemap_remove(&timeline->waiting, tensor->memory.start);
  rangemap_remove(&timeline->unwritten, tensor->memory.start);
  context->padding_cost -= tensor->gap_cost;
  tensor->gap_cost = 0;
}

static void add_to_ring(struct tensor_ring *ring, size_t most, struct tensor *tensor) {
  if (ring->tensors.count < most) {
    *LIST_ADD(ring->tensors) = tensor;
    return;
  }
  free(ring->tensors.items[ring->oldest]);
  ring->tensors.items[ring->oldest] = tensor;
  ring->oldest = (ring->oldest + 1) % most;
}

static void retire(struct context *context, struct tensor *tensor) {
  struct tensor_table *table = context->tensors;
  end_life(context, tensor);
  rangemap_remove(&table->late_deaths, tensor->memory.start);
  rangemap_remove(&table->by_start, tensor->memory.start);
  if (tensor->capture)
    add_to_ring(&table->retired_from_graphs, MOST_RETIRED_FROM_GRAPHS, tensor);
  else
    add_to_ring(&table->retired, MOST_RETIRED, tensor);
}

void tensors_forget_within(struct context *context, struct range range) {
  struct tensor_table *table = context->tensors;
  if (!table || range_is_empty(range_overlap(range, table->extent))) return;
  TENSORS_EACH_IN(tensor, table, range) retire(context, tensor);
  RANGEMAP_EACH (entry, &table->running.queues) update_queue_forget(entry.value, range);
}

static void queue_death(struct context *context, struct tensor *tensor) {
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  struct update_queue *queue = timeline_queue(context, timeline, tensor->stream);
  tensor->death_batch = update_queue_add(queue, update_that_frees(tensor_block(tensor)));
}

void tensors_queue_late_deaths(struct context *context) {
  struct rangemap *late_deaths = &context->tensors->late_deaths;
  RANGEMAP_EACH (entry, late_deaths) queue_death(context, rangemap_remove(late_deaths, entry.key));
}

// Whether all the kernels that may rightly use a freed tensor come before the next launch in its stream.
static bool has_no_users_elsewhere(struct context *context, const struct tensor *tensor) {
  const struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  if (timeline->stream == tensor->stream && timeline->switches == tensor->switches_at_birth) return true;
  if (tensor->capture) return false;
  return context_is_idle(context) || context->epoch.only_stream == tensor->stream;
}

void tensors_release(const struct checked_call *call, uint64_t start, uint64_t bytes) {
  suballocations_release(call, start, bytes);
  const struct allocation *segment = allocations_live_at(start);
  if (!segment || !segment->pool || segment->pool != tensor_pool_of(call)) return;
  struct context *context = segment->context;
  struct tensor_table *table = tensor_table_of(context);
  struct tensor *tensor = rangemap_get(&table->by_start, start);
  if (!tensor || tensor->memory.released_at) return;
  tensor->memory.released_at = call_sites_of(call, NULL)->number;
  end_life(context, tensor);
  if (tensor_is_in_finished_graph(table, tensor)) return;
  if (has_no_users_elsewhere(context, tensor))
    queue_death(context, tensor);
  else if (!tensor->capture)
    rangemap_put(&table->late_deaths, start, tensor);
}

// The making of a tensor

// For an allocation that the pool has made with no request of ours under way.
static void adopt(struct allocation *allocation, enum tensor_pool pool) {
  struct context *context = allocation->context;
  if (allocation_may_be_unwritten(allocation))
    writes_mark(allocation, MARK_AT_ONCE, box_of_bytes(allocation->start, allocation->bytes), NULL);
  context_enter(context);
  windows_close_allocation(allocation, IN_OWN_STREAM);
  context_commit_and_leave(context);
  allocation->is_use_judged = true;
  allocation->pool = pool;
}

// Decides at an allocation's first block whether it is a segment. A pool may also draw on an arena that
// others use, and give memory back to that unseen.
static void judge_allocation(struct allocation *allocation, struct range block, enum tensor_pool pool,
                             bool is_requested) {
  if (allocation->has_suballocations) return;
  bool is_pools_own = block.start == allocation->start;
  if (allocation->kind != ALLOCATION_RESERVED)
    is_pools_own &=
        allocation->kind == ALLOCATION_DEVICE && allocation->bytes < range_bytes(block) + MOST_SPARE_BYTES;
  bool may_get_requests = is_requested || (pool == POOL_OF_PYTORCH && tensors_are_followed);
  if (!pool || !is_pools_own || !may_get_requests)
    allocation->pool = NO_TENSOR_POOL;
  else if (!allocation->pool)
    adopt(allocation, pool);
}

// A PTX kernel does not mark what it writes through a window that says that the memory is written.
static void queue_window_updates(struct update_queue *queue, struct range block) {
  for (uint64_t window; (window = windows_take_ready_one(queue->context, &block));)
    update_queue_add(queue, (struct update){.start = window, .kind = UPDATE_WINDOW});
}

static void queue_birth(struct context *context, struct tensor *tensor, struct range new_memory) {
  struct tensor_table *table = context->tensors;
  struct timeline *timeline = tensor_timeline(table, tensor);
  struct update_queue *queue = timeline_queue(context, timeline, tensor->stream);
  struct range block = tensor_block(tensor);
  if (!range_is_empty(new_memory) && !tensor->capture) update_queue_add(queue, update_that_frees(new_memory));
  if (tensor->capture)
    *LIST_ADD(table->captured_blocks) = block;
  else
    queue_window_updates(queue, block);
  tensor->birth_batch = update_queue_add(queue, tensor_update(tensor));
  tensor->switches_at_birth = timeline->switches;

  TENSORS_EACH_IN(earlier, table, block) {
    if (!earlier->death_batch && earlier->capture == tensor->capture)
      earlier->death_batch = tensor->birth_batch;
    if (!earlier->capture && earlier->stream != tensor->stream)
      update_queue_forget(timeline_queue(context, &table->running, earlier->stream), tensor_block(earlier));
    retire(context, earlier);
  }
  rangemap_put(&table->by_start, block.start, tensor);
  if (!tensor->is_written) rangemap_put(&timeline->unwritten, block.start, tensor);
  timeline_note_change(context, tensor);
}

static bool starts_written(const struct allocation *segment) {
  bool has_lost_shadow = segment->shares_shadow && segment->kind != ALLOCATION_RESERVED;
  return allocations_start_written || allocation_is_exported(segment) || has_lost_shadow;
}

static void note_block(struct allocation *segment, struct range block, struct range new_memory) {
  struct tensor_table *table = tensor_table_of(segment->context);
  segment->has_suballocations = true;
  segment->pool_end = greatest_of(segment->pool_end, greatest_of(block.end, new_memory.end));
  table->extent.start = least_of(table->extent.start, segment->start);
  table->extent.end = greatest_of(table->extent.end, segment->pool_end);
}

static void add_to_segment(const struct checked_call *call, struct allocation *segment, struct range block,
                           struct tensor_request request) {
  struct context *context = segment->context;
  struct tensor_table *table = tensor_table_of(context);
  struct range new_memory = range_overlap(request.new_memory, allocation_range(segment));
  note_block(segment, block, new_memory);
  // A block that was not asked for through us is a workspace, or is put back by a checkpoint of the pool. It
  // belongs to the segment's stream, and all of it may be used.
  bool is_requested = request.bytes != 0;
  struct timeline *timeline = is_requested ? timeline_enter(context, request.stream) : &table->running;
  if (is_requested) segment->pools_stream = timeline->stream;
  if (rangemap_get(&table->captured_streams, segment->pools_stream)) tensor_graphs_take_segment(segment);
  if (segment->is_for_graphs && timeline != &table->captured) {
    TENSORS_EACH_IN(earlier, table, block) retire(context, earlier);
    suballocations_forget_within(block);
    if (is_requested) allocations_report_loss(context, LOSS_OF_TENSORS_BESIDE_GRAPHS);
    // In a capture, a tensor that was freed may have left this memory unusable.
    struct update_queue *captured = rangemap_get(&table->captured.queues, segment->pools_stream);
    if (captured) update_queue_add(captured, update_that_opens(block));
    return;
  }

  stored_pointers_note_block(block);
  suballocations_forget_within(block);
  suballocations_add(call, block.start, is_requested ? request.bytes : range_bytes(block));
  struct tensor *tensor = NEW(struct tensor);
  *tensor = (struct tensor){
      .memory = *suballocations_at(block.start),
      .block_end = block.end,
      .gap_cost = request.gap_cost,
      .stream = segment->pools_stream,
      .capture = timeline == &table->captured ? table->captures.count : 0,
      .is_written = !is_requested || starts_written(segment),
  };
  if (allocation_is_exported(segment)) allocations_report_loss(context, LOSS_OF_EXPORTED_TENSORS);
  context->padding_cost += tensor->gap_cost;
  queue_birth(context, tensor, new_memory);
}

void tensors_add(const struct checked_call *call, uint64_t start, uint64_t block_bytes) {
  enum tensor_pool pool = tensor_pool_of(call);
  struct tensor_request request = pool ? tensors_take_request() : (struct tensor_request){0};
  if (request.pool != pool || request.padded_bytes > block_bytes) request = (struct tensor_request){0};
  struct allocation *allocation = allocations_live_at(start);
  if (!allocation || !block_bytes) return;
  struct range block =
      range_overlap((struct range){start, start + block_bytes}, allocation_range(allocation));
  bool fills_words = block.start % WORD_BYTES == 0 && block.end % WORD_BYTES == 0;

  judge_allocation(allocation, block, pool, request.bytes);
  if (pool && allocation->pool == pool && fills_words) {
    add_to_segment(call, allocation, block, request);
    return;
  }
  suballocations_add(call, start, request.bytes ? request.bytes : block_bytes);
  if (request.bytes) allocations_report_loss(allocation->context, LOSS_OF_TENSORS_ELSEWHERE);
}
