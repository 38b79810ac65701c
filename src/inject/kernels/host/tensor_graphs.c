// Tensors in graphs. The updates of one that is made in a capture become nodes, so each launch of the graph
// makes and frees it again.
//
// Between launches, a pool's own account of a graph's memory says nothing. torch.compile, for one, frees a
// graph's inputs and outputs and goes on using them. So the segments of a stream that has ever been captured
// are usable and written throughout, except while a graph runs: its last node puts that state back.
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensor_table.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/windows.h"

void tensor_graphs_take_segment(struct allocation *segment) {
  if (segment->is_for_graphs) return;
  segment->is_for_graphs = true;
  struct context *context = segment->context;
  struct tensor_table *table = context->tensors;
  struct range used = {segment->start, segment->pool_end};
  // A segment that is new has had no update yet.
  if (!tensor_table_last_in(table, used)) return;
  tensors_forget_within(context, used);
  suballocations_forget_within(used);
  update_queue_add(timeline_queue(context, &table->running, segment->pools_stream), update_that_opens(used));
  if (table->running.stream != segment->pools_stream)
    update_queue_add(timeline_queue(context, &table->running, table->running.stream),
                     update_that_opens(used));
  context_enter(context);
  windows_close_allocation(segment, IN_OWN_STREAM);
  tensors_settle(context);
  context_commit_and_leave(context);
}

void tensor_graphs_note_captured(struct context *context, uint64_t identity) {
  struct tensor_table *table = tensor_table_of(context);
  if (rangemap_put(&table->captured_streams, identity, table)) return;
  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context != context || allocation->is_freed) continue;
    if (allocation->pool && allocation->pools_stream == identity) tensor_graphs_take_segment(allocation);
  }
}

// A capture may be empty, and serve only to keep a pool for later ones.
void tensors_begin_capture(uint64_t stream) {
  struct context *context = tensors_are_followed ? contexts_find_current() : NULL;
  if (context) tensor_graphs_note_captured(context, stream_identity(stream));
}

// A tensor that is left empty in a capture may be filled before the graph is launched.
void tensor_graphs_note_use(struct context *context, struct tensor *tensor) {
  const struct tensor_table *table = context->tensors;
  if (table->captures.items[tensor->capture - 1].graph_launches == table->graph_launches)
    tensor->is_in_doubt = true;
}

static void clear(struct rangemap *map, void (*release)(void *)) {
  rangemap_free(map, release);
  *map = (struct rangemap){0};
}

// All the streams of a capture have joined the one that ends it. Captures that overlap, as that of a
// conditional node's body does, are taken as one, and each of them ends with the same node.
void tensors_end_capture(uint64_t stream) {
  struct context *context = contexts_find_current();
  struct tensor_table *table = context ? context->tensors : NULL;
  if (!table || !table->captured_blocks.count) return;
  uint64_t last_batch = 0;
  if (stream_capturing_graph(stream)) {
    struct timeline *timeline = timeline_enter(context, stream);
    struct update_queue *queue = timeline_queue(context, timeline, timeline->stream);
    LIST_EACH (block, table->captured_blocks) last_batch = update_queue_add(queue, update_that_opens(*block));
    update_queue_flush(queue, stream);
  }
  if (streams_captures_under_way > 1) return;

  LIST_EACH (block, table->captured_blocks) suballocations_forget_within(*block);
  table->captured_blocks.count = 0;
  clear(&table->captured.queues, update_queue_free);
  clear(&table->captured.waiting, NULL);
  clear(&table->captured.unwritten, NULL);
  table->captures.items[table->captures.count - 1] = (struct capture){last_batch, table->graph_launches};
  *LIST_ADD(table->captures) = (struct capture){0};
}
