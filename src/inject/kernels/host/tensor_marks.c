// Marks what is written in tensors other than by checked kernels, in order with their other updates.
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensor_table.h"
#include "inject/kernels/host/tensors.h"

// Carrying unwritten bytes along with a copy takes a slow kernel. A larger copy counts as writing its target.
enum { MOST_BYTES_FOLLOWED = 1 << 20 };

static bool holds(struct range outer, struct range inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

// NULL for work that has no stream, or one of another context's.
static struct timeline *timeline_of_work(struct context *context, uint64_t stream) {
  if (stream == MARK_AT_ONCE || context != contexts_find_current()) return NULL;
  return timeline_enter(context, stream);
}

// Whether the timeline's latest work comes in order with the tensor's updates.
static bool is_in_order(struct tensor_table *table, const struct timeline *timeline,
                        const struct tensor *tensor) {
  if (tensor_is_in_finished_graph(table, tensor)) return false;
  return timeline == tensor_timeline(table, tensor) && timeline->stream == tensor->stream;
}

// Whether the box lies in one tensor, whose shadow tells this work which of its bytes are unwritten.
static bool has_exact_shadow(struct tensor_table *table, const struct timeline *timeline, struct box box) {
  const struct tensor *tensor = tensor_table_last_in(table, box_span(box));
  if (!tensor || tensor->memory.released_at || tensor->is_written) return false;
  return holds(tensor_range(tensor), box_span(box)) && is_in_order(table, timeline, tensor);
}

static void mark_out_of_order(struct context *context, const struct timeline *timeline,
                              struct tensor *tensor) {
  struct tensor_table *table = context->tensors;
  if (!tensor_is_in_finished_graph(table, tensor))
    tensor_doubt(context, tensor, tensor_timeline(table, tensor)->stream);
  else if (timeline != &table->captured)
    tensor_graphs_note_use(context, tensor);
}

// False if the tensor has to be marked whole.
static bool mark_part(struct context *context, struct tensor *tensor, struct box box,
                      const struct box *source) {
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  struct update_queue *queue = timeline_queue(context, timeline, tensor->stream);
  struct range span = box_span(box);
  bool follows_source = source && range_bytes(span) <= MOST_BYTES_FOLLOWED &&
                        has_exact_shadow(context->tensors, timeline, *source);
  if (follows_source || box_has_gaps(box))
    return holds(tensor_range(tensor), span) &&
           update_queue_add_paint(queue, box, follows_source ? source : NULL);

  if (holds(span, tensor_range(tensor)) || update_queue_is_full(queue)) return false;
  update_queue_add(queue, update_that_marks(range_overlap(span, tensor_range(tensor))));
  return true;
}

void tensors_mark(struct allocation *segment, uint64_t stream, struct box box, const struct box *source) {
  struct context *context = segment->context;
  struct tensor_table *table = tensor_table_of(context);
  const struct timeline *timeline = timeline_of_work(context, stream);
  struct range span = box_span(box);
  TENSORS_EACH_IN(tensor, table, span) {
    if (tensor->memory.released_at || tensor->is_written || tensor_range(tensor).end <= span.start) continue;
    if (!is_in_order(table, timeline, tensor))
      mark_out_of_order(context, timeline, tensor);
    else if (mark_part(context, tensor, box, source))
      timeline_note_change(context, tensor);
    else
      tensor_mark_written(context, tensor);
  }
}

static void mark_all_in(struct context *context, const struct timeline *timeline,
                        const struct rangemap *tensors) {
  RANGEMAP_EACH (entry, tensors) {
    if (is_in_order(context->tensors, timeline, entry.value))
      tensor_mark_written(context, entry.value);
    else
      mark_out_of_order(context, timeline, entry.value);
  }
}

// What a captured kernel writes outside its graph's own tensors is marked when the graph is launched.
void tensors_mark_everything(struct context *context, uint64_t stream) {
  struct tensor_table *table = context->tensors;
  if (!table) return;
  const struct timeline *timeline = timeline_of_work(context, stream);
  if (timeline != &table->captured) mark_all_in(context, timeline, &table->running.unwritten);
  if (timeline != &table->running) mark_all_in(context, timeline, &table->captured.unwritten);
}

void tensors_search(struct allocation *segment, uint64_t stream, struct box box, uint32_t least_run,
                    uint32_t site) {
  struct context *context = segment->context;
  struct timeline *timeline = timeline_of_work(context, stream);
  if (!timeline || !has_exact_shadow(context->tensors, timeline, box)) return;
  if (!update_queue_add_search(timeline_queue(context, timeline, timeline->stream), box, least_run, site))
    allocations_report_loss(context, LOSS_OF_SEARCHES);
  if (timeline == &context->tensors->running) tensors_settle(context);
}
