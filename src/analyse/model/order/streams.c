#include "analyse/model/order/streams.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// OpenMP's tasks are streams that are never destroyed, so the finished ones are dropped this often.
enum { STREAMS_BETWEEN_SWEEPS = 1 << 16 };

void order_begin(struct order *order) { order->running.by_number = &order->operations; }

// ---- Streams

static bool has_own_handle(const struct stream *stream) {
  return stream->described.kind == STREAM_BLOCKING || stream->described.kind == STREAM_NON_BLOCKING;
}

static void leave_capture(struct order *order, struct stream *stream) {
  if (!stream->capture) return;
  clocks_leave(&stream->captured_lane);
  captures_end(&order->captures, stream->capture);
  stream->capture = NULL;
}

// `stream` may be NULL.
static void end_stream(struct order *order, struct stream *stream) {
  if (!stream) return;
  leave_capture(order, stream);
  clocks_leave(&stream->lane);
  rangemap_remove(&order->streams, stream->described.number);
  if (rangemap_get(&order->by_handle, stream->described.handle) == stream)
    rangemap_remove(&order->by_handle, stream->described.handle);
  free(stream);
}

// A task that has no track has been taken as done, and gets no more work.
static void end_finished_tasks(struct order *order) {
  RANGEMAP_EACH (entry, &order->streams) {
    struct stream *stream = entry.value;
    if (stream->described.kind == STREAM_OPENMP_TASK && !stream->lane.track) end_stream(order, stream);
  }
}

bool order_learn_stream(struct process *process, const struct stream_description *described) {
  struct order *order = &process->order;
  if (!described->number || described->number > UINT32_MAX || !described->kind) return false;
  // The rules of a later version's kind of stream are not known, so its work will count as unknown order.
  if (described->kind > STREAM_OPENMP_TASK) return true;
  end_stream(order, rangemap_get(&order->streams, described->number));
  if (described->number % STREAMS_BETWEEN_SWEEPS == 0) end_finished_tasks(order);

  struct stream *stream = NEW(struct stream);
  stream->described = *described;
  stream->lane = (struct lane){.kind = (enum stream_kind)described->kind, .context = described->context};
  rangemap_put(&order->streams, described->number, stream);
  if (has_own_handle(stream)) rangemap_put(&order->by_handle, described->handle, stream);
  return true;
}

bool streams_step(struct process *process, uint64_t number, struct step *step) {
  struct order *order = &process->order;
  struct stream *stream = rangemap_get(&order->streams, number);
  if (!stream) return false;
  step->stream = stream;
  step->schedule = stream->capture ? &stream->capture->schedule : &order->running;
  struct lane *lane = stream->capture ? &stream->captured_lane : &stream->lane;
  step->track = clocks_step(&step->schedule->clocks, lane, ++order->now);
  return true;
}

void streams_label(struct process *process, struct stream *stream, struct operation_label *label) {
  const struct stream_description *described = &stream->described;
  if (!stream->created_at && has_own_handle(stream)) {
    const struct resource *resource = rangemap_get(&process->resources.live[TYPE_STREAM], described->handle);
    stream->created_at = resource ? resource->stack : process->no_stack;
  }
  label->stream = (uint32_t)described->number;
  label->stream_created_at = stream->created_at;
  bool is_offload = described->kind == STREAM_OPENACC_QUEUE || described->kind == STREAM_OPENMP_TASK;
  label->side.stream_kind = (uint8_t)described->kind;
  label->side.stream = (int32_t)(is_offload ? described->handle : described->number);
}

// ---- Graphs

void order_capture(struct process *process, const struct action *action) {
  struct order *order = &process->order;
  const struct capture_event *event = &action->event->capture;
  if (event->step == CAPTURE_IS_OUTDATED) {
    captures_forget(&order->captures, event->graph);
    return;
  }
  struct stream *stream = rangemap_get(&order->streams, event->stream);
  if (!stream) return;
  leave_capture(order, stream);
  if (event->step != CAPTURE_BEGINS) return;
  stream->capture = captures_begin(process, event->graph);
  stream->captured_lane = (struct lane){.kind = STREAM_NON_BLOCKING}; // a graph has no legacy stream
}

void order_copy_graph(struct process *process, const struct action *action) {
  const struct plan_copy_event *copy = &action->event->plan_copy;
  if (!copy->takes_ownership) captures_copy(&process->order.captures, copy->graph, copy->source);
}

void order_free_host_memory(struct process *process, const struct action *action) {
  const struct host_free_event *freed = &action->event->host_free;
  struct byte_run bytes = {freed->address, freed->address + freed->bytes};
  captures_lose_host_memory(&process->order.captures, bytes, FREED_PAGEABLE_MEMORY, action->stack);
}

// ---- Resources

void order_note_resource(struct process *process, const struct resource *resource) {
  const struct handle_type *type = resource->call->type;
  bool is_addressed = handle_has(type, TRAIT_BOUNDED | TRAIT_BY_RANGE | TRAIT_POOLED) ||
                      type == &handle_types[TYPE_HOST_REGISTRATION];
  if (!is_addressed) return;
  races_note_allocation(&process->order.races,
                        (struct past_allocation){.start = resource->handle,
                                                 .bytes = resource->bytes,
                                                 .time = process->order.now + 1,
                                                 .stack = resource->stack,
                                                 .is_pooled = handle_has(type, TRAIT_POOLED)});
}

void order_note_mapping(struct process *process, const struct action *action) {
  const struct mapping_event *item = &action->event->mapping;
  if (item->device >= MOST_ADDRESSED_DEVICES) return;
  races_note_allocation(&process->order.races, (struct past_allocation){.start = access_address_on_device(
                                                                            item->device, item->address),
                                                                        .bytes = item->bytes,
                                                                        .time = process->order.now + 1,
                                                                        .stack = action->stack});
}

void order_forget_resource(struct process *process, const struct resource *resource,
                           const struct stack *stack) {
  struct order *order = &process->order;
  uint64_t handle = resource->handle;
  switch (resource->call->type - handle_types) {
  case TYPE_STREAM: end_stream(order, rangemap_get(&order->by_handle, handle)); break;
  case TYPE_EVENT: clocks_drop_signal(&order->running.clocks, SIGNALS_OF_EVENTS, handle); break;
  case TYPE_GRAPH:
  case TYPE_EXECUTABLE_GRAPH:
    captures_forget(&order->captures, handle);
    clocks_drop_signal(&order->running.clocks, SIGNALS_OF_GRAPHS, handle);
    break;
  case TYPE_PINNED_BLOCK:
    captures_lose_host_memory(&order->captures, (struct byte_run){handle, handle + resource->bytes},
                              FREED_PINNED_MEMORY, stack);
    break;
  default: break;
  }
}

void order_end_context(struct process *process) { clocks_assume_all_done(&process->order.running.clocks); }

// ---- The end of the process

static void add_gap(struct process *process, enum gap_reason reason, const char *why) {
  history_add_gap(process->history, (struct gap){.reason = reason, .what = why, .why = ""});
}

void order_finish(struct process *process) {
  const struct order *order = &process->order;
  if (!order->has_several_busy_streams) return;
  if (order->has_launches && !order->checks_kernels) add_gap(process, GAP_KERNELS_IN_STREAMS, "");
  if (order->has_skipped_gated_work)
    add_gap(process, GAP_ORDER_IN_DOUBT,
            "a stream may have waited for a value in memory or a semaphore, which any work may set");
  if (schedule_is_incomplete(&order->running) || order->races.has_given_up)
    add_gap(process, GAP_ORDER_IN_DOUBT, "more work was under way at once than gputally keeps track of");
}

void order_free(struct order *order) {
  RANGEMAP_EACH (entry, &order->streams) end_stream(order, entry.value);
  captures_free(&order->captures);
  schedule_free(&order->running);
  races_free(&order->races);
  rangemap_free(&order->streams, NULL);
  rangemap_free(&order->by_handle, NULL);
  rangemap_free(&order->operations, NULL);
  rangemap_free(&order->enqueued, free);
}
