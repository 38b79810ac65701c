// Puts tensors' updates into their streams, and doubts a tensor when another stream may overtake them.
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensor_table.h"
#include "inject/kernels/host/tensors.h"

struct update_queue *timeline_queue(struct context *context, struct timeline *timeline, uint64_t identity) {
  struct update_queue *queue = rangemap_get(&timeline->queues, identity);
  if (queue) return queue;
  queue = NEW(struct update_queue);
  queue->context = context;
  queue->is_captured = timeline == &context->tensors->captured;
  rangemap_put(&timeline->queues, identity, queue);
  return queue;
}

void timeline_note_change(struct context *context, struct tensor *tensor) {
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  tensor->changed_in_epoch = context->epoch.number;
  if (tensor->stream != timeline->stream) {
    if (!tensor->is_in_doubt) tensor_doubt(context, tensor, timeline->stream);
  } else if (!rangemap_put(&timeline->waiting, tensor->memory.start, tensor)) {
    tensor->signals_at_change = timeline->signals;
  }
}

void tensor_mark_written(struct context *context, struct tensor *tensor) {
  if (tensor->is_written) return;
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  tensor->is_written = true;
  rangemap_remove(&timeline->unwritten, tensor->memory.start);
  update_queue_add(timeline_queue(context, timeline, tensor->stream), tensor_update(tensor));
  timeline_note_change(context, tensor);
}

// The other stream may come to its mark at any time, even when the memory is another tensor's. So that mark
// takes nothing away.
void tensor_doubt(struct context *context, struct tensor *tensor, uint64_t identity) {
  tensor->is_in_doubt = true;
  if (tensor_is_in_finished_graph(context->tensors, tensor)) return;
  tensor_mark_written(context, tensor);
  if (!identity || identity == tensor->stream || identity == tensor->marked_in_stream) return;
  tensor->marked_in_stream = identity;
  struct timeline *timeline = tensor_timeline(context->tensors, tensor);
  struct update_queue *queue = timeline_queue(context, timeline, identity);
  if (!update_queue_is_full(queue)) update_queue_add(queue, update_that_marks(tensor_range(tensor)));
}

static bool can_settle(const struct context *context) {
  return context_is_idle(context) && shadow_may_launch(&context->shadow);
}

// With no kernel under way, the streams' order does not matter. Marks for other streams may undo updates
// then, which only hides faults.
void tensors_settle(struct context *context) {
  if (!context->tensors || !can_settle(context)) return;
  struct timeline *running = &context->tensors->running;
  tensors_queue_late_deaths(context);
  RANGEMAP_EACH (entry, &running->queues) {
    if (!update_queue_is_empty(entry.value)) update_queue_flush(entry.value, shadow_stream(&context->shadow));
    update_queue_free(rangemap_remove(&running->queues, entry.key));
  }
  RANGEMAP_EACH (entry, &running->waiting) {
    struct tensor *tensor = rangemap_remove(&running->waiting, entry.key);
    tensor->changed_in_epoch = 0;
  }
}

static void switch_to(struct context *context, struct timeline *timeline, uint64_t identity) {
  if (timeline->waiting.count && timeline == &context->tensors->running && can_settle(context)) {
    context_enter(context);
    tensors_settle(context);
    context_commit_and_leave(context);
  }
  timeline->stream = identity;
  timeline->switches++;
  RANGEMAP_EACH (entry, &timeline->waiting)
    tensor_doubt(context, rangemap_remove(&timeline->waiting, entry.key), identity);
}

struct timeline *timeline_enter(struct context *context, uint64_t stream) {
  struct tensor_table *table = tensor_table_of(context);
  uint64_t identity = stream_identity(stream);
  struct timeline *timeline = &table->running;
  if (stream_capturing_graph(stream)) {
    timeline = &table->captured;
    tensor_graphs_note_captured(context, identity);
  }
  if (timeline->stream != identity) switch_to(context, timeline, identity);
  return timeline;
}

void tensors_note_signal(struct context *context) {
  struct tensor_table *table = context->tensors;
  if (!table) return;
  if (table->running.waiting.count) tensors_settle(context);
  table->running.signals++;
  table->captured.signals++;
}

uint32_t hook_record_event(struct checked_call *call) {
  if (!tensors_are_followed) return hook_forward(call);
  lock_take();
  struct context *context = contexts_find_current();
  if (context) tensors_note_signal(context);
  lock_give();
  return hook_forward(call);
}

struct launch {
  struct context *context;
  const struct timeline *timeline;
  uint64_t kernel_bit;
};

// A program that follows its pool's rules makes another stream wait before that uses a tensor. Many do not,
// and get away with it while the memory is fresh.
static void note_argument(uint64_t pointer, bool may_be_whole, void *data) {
  (void)may_be_whole;
  const struct launch *launch = data;
  struct context *context = launch->context;
  struct tensor_table *table = context->tensors;
  if (pointer < table->extent.start || pointer >= table->extent.end) return;
  struct tensor *tensor = tensor_table_last_in(table, (struct range){pointer, pointer + 1});
  if (!tensor) return;
  if (tensor->memory.released_at) {
    tensor->given_after_release_to |= launch->kernel_bit;
    return;
  }
  tensor->given_to |= launch->kernel_bit;
  const struct timeline *timeline = launch->timeline;
  // A graph keeps its arguments, and may be launched after their tensors are gone.
  if (timeline == &table->captured && !tensor->capture) tensor->given_after_release_to |= launch->kernel_bit;
  if (tensor_is_in_finished_graph(table, tensor)) {
    if (timeline == &table->running) tensor_graphs_note_use(context, tensor);
    return;
  }
  if (timeline != tensor_timeline(table, tensor) || timeline->stream == tensor->stream) return;
  if (tensor->capture || tensor->changed_in_epoch == context->epoch.number)
    tensor_doubt(context, tensor, timeline->stream);
}

void tensors_note_launch(struct context *context, uint64_t stream, const struct kernel *kernel,
                         struct launch_arguments arguments) {
  if (!context->tensors) return;
  struct launch launch = {context, timeline_enter(context, stream), tensor_kernel_bit(kernel)};
  if (kernel)
    launch_words_visit(arguments, note_argument, &launch);
  else
    context->tensors->graph_launches++;
}

void tensors_flush(struct context *context, uint64_t stream) {
  if (!context->tensors) return;
  struct timeline *timeline = timeline_enter(context, stream);
  // A stream that waits for an earlier event of this one does not wait for these updates.
  RANGEMAP_EACH (entry, &timeline->waiting) {
    struct tensor *tensor = entry.value;
    if (tensor->signals_at_change != timeline->signals) tensor_doubt(context, tensor, timeline->stream);
    rangemap_remove(&timeline->waiting, entry.key);
  }
  struct update_queue *queue = rangemap_get(&timeline->queues, timeline->stream);
  if (queue) update_queue_flush(queue, stream);
}
