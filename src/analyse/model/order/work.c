// Operations, and the bytes that they access.
#include "analyse/model/order/streams.h"
#include "analyse/model/process.h"

// An EVENT_ENQUEUE that waits for its call's other events.
struct enqueued {
  struct enqueue_event event;
  const struct call_kind *call; // NULL once no more events can belong to it
  bool has_had_event;
};

// ---- Operations

static void note_busy_stream(struct order *order, const struct stream *stream) {
  uint32_t number = (uint32_t)stream->described.number;
  if (!order->first_busy_stream) order->first_busy_stream = number;
  if (number != order->first_busy_stream) order->has_several_busy_streams = true;
}

static struct operation *remember(struct process *process, const struct action *action,
                                  const struct step *step, uint64_t number, enum racer racer) {
  struct operation_label label = {.stack = action->stack,
                                  .call = action->call,
                                  .position = holdings_position(process),
                                  .side.racer = racer};
  if (step->stream) streams_label(process, step->stream, &label);
  struct operation *operation = schedule_add(step->schedule, step->track, number, &label);
  if (step->stream) operation->capture = step->stream->capture;
  return operation;
}

// NULL if the stream is not known.
static struct operation *begin(struct process *process, const struct action *action,
                               const struct enqueue_event *event, enum racer racer) {
  struct step step;
  if (!streams_step(process, event->stream, &step)) return NULL;
  note_busy_stream(&process->order, step.stream);
  return remember(process, action, &step, event->operation, racer);
}

// The host's own access is over before it makes its next call.
static void begin_on_host(struct process *process, const struct action *action, uint64_t number) {
  struct order *order = &process->order;
  struct clocks *clocks = &order->running.clocks;
  struct step step = {.schedule = &order->running, .track = clocks_step(clocks, &order->host, ++order->now)};
  const struct operation *operation = remember(process, action, &step, number, RACER_HOST_CALL);
  clocks_await(clocks, &operation->onset.point);
}

// ---- Accesses

static void add_access(struct process *process, struct operation *operation, const struct access *access) {
  struct order *order = &process->order;
  if (operation->onset.point.is_gated) {
    order->has_skipped_gated_work = true;
  } else if (operation->capture) {
    captures_add_access(process, operation, access);
  } else if (order->running.uses.count >= (size_t)2 * MOST_USES) {
    order->running.uses.has_given_up = true; // only the next operation makes room
  } else {
    uses_add(&order->running.uses, operation, access, races_report, process);
  }
}

static void add_range(struct process *process, struct operation *operation, uint64_t start, uint64_t bytes,
                      struct access access) {
  struct access_description range = {.start = start, .row_bytes = bytes, .rows = 1, .layers = 1};
  if (region_of_access(&range, &access.region)) add_access(process, operation, &access);
}

// Two copies write the same values if each byte comes from the same address, and two fills if their patterns
// are equal. The lowest bit tells a copy from a fill, and the next keeps the result from being 0.
static uint64_t content_of(const struct transfer_event *transfer) {
  if (!transfer->bytes_read) return transfer->source << 2 | 2;
  return (transfer->source - transfer->destination) << 2 | 3;
}

bool order_learn_access(struct process *process, const struct access_description *described) {
  struct order *order = &process->order;
  struct operation *operation = rangemap_get(&order->operations, described->operation);
  struct access access = {.mode = (uint8_t)described->mode};
  if (access.mode & ACCESS_IS_UPLOAD) { // two uploads of the same mapped bytes write the same values
    access.mode &= (uint8_t)~ACCESS_IS_UPLOAD;
    access.content = content_of(&(struct transfer_event){.bytes_read = 1});
  }
  if (!region_of_access(described, &access.region)) return true;
  if (!operation) {
    order->running.uses.has_given_up = true;
    return true;
  }

  enum racer racer = operation->label.side.racer;
  if ((access.mode & ACCESS_BY_HOST) && racer != RACER_HOST_CALL) {
    if (!operation->capture && !operation->onset.point.is_gated &&
        !clocks_is_awaited(&order->running.clocks, &operation->onset.point))
      races_report_host(process, operation, &access);
    return true;
  }
  // A library may make its stream or the host wait before it starts its work.
  if (racer == RACER_LIBRARY_CALL && !operation->uses)
    clocks_prolong(operation->capture ? &operation->capture->schedule.clocks : &order->running.clocks,
                   &operation->onset);
  add_access(process, operation, &access);
  return true;
}

// ---- Launches

// CUDA runs the launches of one executable graph in turn, whatever their streams.
static void follow_earlier_launch(const struct step *step, uint64_t graph) {
  struct clocks *clocks = &step->schedule->clocks;
  const struct signal *earlier = clocks_find_signal(clocks, SIGNALS_OF_GRAPHS, graph);
  if (earlier) clocks_join(step->track, &earlier->point);
  clocks_signal(clocks, SIGNALS_OF_GRAPHS, graph, step->track);
}

void order_launch(struct process *process, const struct action *action) {
  const struct work_event *work = &action->event->work;
  struct step step;
  if (!work->stream || action->event->head.result || !streams_step(process, work->stream, &step)) return;
  process->order.has_launches = true;
  note_busy_stream(&process->order, step.stream);
  if (work->graph) follow_earlier_launch(&step, work->graph);
  if (!work->operation) return;

  struct operation *launch =
      remember(process, action, &step, work->operation, work->graph ? RACER_GRAPH : RACER_KERNEL);
  if (!work->graph || launch->capture) return;
  const struct capture *capture = captures_launch(process, action);
  if (!capture) return;
  LIST_EACH (access, capture->accesses) add_access(process, launch, access);
}

// ---- Other work

static enum racer racer_of(uint64_t operation_kind) {
  switch (operation_kind) {
  case OPERATION_TRANSFER: return RACER_COPY;
  case OPERATION_LIBRARY_CALL: return RACER_LIBRARY_CALL;
  case OPERATION_RELEASE: return RACER_FREE;
  case OPERATION_CONSTRUCT: return RACER_CONSTRUCT;
  default: return RACER_OTHER;
  }
}

void order_enqueue(struct process *process, const struct action *action) {
  const struct enqueue_event *event = &action->event->enqueue;
  struct enqueued *enqueued = rangemap_get(&process->order.enqueued, action->event->thread);
  if (!enqueued) {
    enqueued = NEW(struct enqueued);
    rangemap_put(&process->order.enqueued, action->event->thread, enqueued);
  }
  *enqueued = (struct enqueued){*event, event->flags & ENQUEUE_HAS_NO_EVENTS ? NULL : action->call, false};

  // An allocation is begun by order_acquire, so that it comes after any free of the same address.
  if (event->kind == OPERATION_HOST_ACCESS)
    begin_on_host(process, action, event->operation);
  else if (event->kind != OPERATION_ACQUIRE)
    begin(process, action, event, racer_of(event->kind));
}

// The EVENT_ENQUEUE of the action's call, if that had one of this kind and succeeded. Otherwise NULL.
static const struct enqueue_event *enqueue_of(struct process *process, const struct action *action,
                                              enum operation_kind kind) {
  const struct event *event = action->event;
  struct enqueued *enqueued = rangemap_get(&process->order.enqueued, event->thread);
  if (!enqueued || enqueued->call != action->call || enqueued->event.kind != kind) return NULL;
  if (enqueued->has_had_event && !(event->head.flags & EVENT_CONTINUED)) {
    enqueued->call = NULL;
    return NULL;
  }
  enqueued->has_had_event = true;
  return event->head.result || (event->head.flags & EVENT_IN_CALL) ? NULL : &enqueued->event;
}

void order_transfer(struct process *process, const struct action *action) {
  const struct enqueue_event *enqueue = enqueue_of(process, action, OPERATION_TRANSFER);
  struct operation *operation = enqueue ? rangemap_get(&process->order.operations, enqueue->operation) : NULL;
  if (!operation) return;
  const struct transfer_event *transfer = &action->event->transfer;
  if (operation->capture) captures_add_copy(process, operation, transfer);
  if (!(enqueue->flags & ENQUEUE_SKIPS_SOURCE))
    add_range(process, operation, transfer->source, transfer->bytes_read,
              (struct access){.mode = ACCESS_READS});
  if (!(enqueue->flags & ENQUEUE_SKIPS_DESTINATION))
    add_range(process, operation, transfer->destination, transfer->bytes_written,
              (struct access){.mode = ACCESS_WRITES, .content = content_of(transfer)});
}

// A stream-ordered allocation exists only once its stream gets to it, so it counts as a write of all its
// bytes. A pool's block is there all along.
void order_acquire(struct process *process, const struct action *action) {
  const struct enqueue_event *enqueue = enqueue_of(process, action, OPERATION_ACQUIRE);
  if (!enqueue || handle_has(action->call->type, TRAIT_POOLED)) return;
  struct operation *operation = begin(process, action, enqueue, RACER_ALLOCATION);
  const struct acquire_event *acquired = &action->event->acquire;
  if (operation)
    add_range(process, operation, acquired->handle, acquired->bytes, (struct access){.mode = ACCESS_WRITES});
}

// A stream-ordered free counts as a write too.
void order_release(struct process *process, const struct action *action) {
  const struct enqueue_event *enqueue = enqueue_of(process, action, OPERATION_RELEASE);
  struct operation *operation = enqueue ? rangemap_get(&process->order.operations, enqueue->operation) : NULL;
  if (!operation) return;
  const struct resource *freed = resources_find(process, action->call, action->event->release.handle, 0);
  if (freed)
    add_range(process, operation, freed->handle, freed->bytes, (struct access){.mode = ACCESS_WRITES});
}
