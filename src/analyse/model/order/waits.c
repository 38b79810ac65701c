// Signals, and the waits of streams and of the host.
#include "analyse/model/order/streams.h"
#include "analyse/model/process.h"

// Neither the host nor another API can read plain device memory without a call that is recorded.
static bool is_private_to_device(const struct process *process, uint64_t address) {
  const struct resource *allocation = resources_block_near(&process->resources, address, false);
  if (!resource_holds(allocation, address)) return false;
  const struct handle_type *type = allocation->call->type;
  return type == &handle_types[TYPE_DEVICE_BLOCK] || type == &handle_types[TYPE_POOL_BLOCK];
}

// Whether a wait for this context or offload device covers the track. Contexts on one device may be parts of
// each other, as green ones are, so only a track that is known to be on another device is left out.
static bool is_covered(const struct process *process, const struct track *track, enum sync_kind kind,
                       uint64_t object) {
  if (kind == SYNC_UNKNOWN) return true;
  bool is_offload = track->kind == STREAM_OPENACC_QUEUE || track->kind == STREAM_OPENMP_TASK;
  if (kind == SYNC_DEVICE) return is_offload && track->context == object;
  if (is_offload || track->context == object) return true;
  const void *device = rangemap_get(&process->resources.devices, object);
  const void *tracks_device = rangemap_get(&process->resources.devices, track->context);
  return !object || !device || !tracks_device || device == tracks_device;
}

// Nothing need be waited for if the signal was never set.
static void join_signal(const struct step *step, enum signal_space space, uint64_t object) {
  const struct signal *signal = clocks_find_signal(&step->schedule->clocks, space, object);
  if (signal) clocks_join(step->track, &signal->point);
}

// For an object that several streams may set, so that a wait for it is for them all.
static struct signal *add_to_signal(const struct step *step, enum signal_space space, uint64_t object) {
  join_signal(step, space, object);
  return clocks_signal(&step->schedule->clocks, space, object, step->track);
}

void order_signal(struct process *process, const struct action *action) {
  const struct stream_sync_event *event = &action->event->stream_sync;
  struct step step;
  if (!streams_step(process, event->stream, &step)) {
    clocks_assume_all_done(&process->order.running.clocks);
    return;
  }
  struct clocks *clocks = &step.schedule->clocks;
  if (event->kind == SYNC_EVENT) {
    clocks_signal(clocks, SIGNALS_OF_EVENTS, event->object, step.track);
  } else if (event->kind == SYNC_DEPENDENCE) {
    add_to_signal(&step, SIGNALS_OF_TASKS, event->object);
  } else if (event->kind == SYNC_MEMORY && is_private_to_device(process, event->object)) {
    add_to_signal(&step, SIGNALS_IN_MEMORY, event->object)->value = event->value;
  } else if (step.track->latest.is_gated) {
    clocks_assume_all_done(clocks);
  } else {
    clocks_await(clocks, &step.track->latest); // whoever watches for this signal is not recorded
  }
}

// ---- Waits in streams

// The wait is sure to be for a write only if that is of the same value and no other wait has taken it.
// Otherwise the value may have been reset since, for a later write to set it.
static void wait_for_value(const struct step *step, const struct stream_sync_event *event) {
  struct clocks *clocks = &step->schedule->clocks;
  const struct signal *signal = clocks_find_signal(clocks, SIGNALS_IN_MEMORY, event->object);
  if (signal && signal->value == event->value) {
    clocks_join(step->track, &signal->point);
    clocks_drop_signal(clocks, SIGNALS_IN_MEMORY, event->object);
  } else {
    clocks_gate(step->track);
  }
}

static void wait_for_stream(struct process *process, const struct step *step, uint64_t number) {
  const struct stream *other = rangemap_get(&process->order.streams, number);
  if (other && other->lane.track && !step->stream->capture)
    clocks_join(step->track, &other->lane.track->latest);
}

void order_stream_wait(struct process *process, const struct action *action) {
  const struct stream_sync_event *event = &action->event->stream_sync;
  struct step step;
  if (!streams_step(process, event->stream, &step)) return;
  switch (event->kind) {
  case SYNC_EVENT: join_signal(&step, SIGNALS_OF_EVENTS, event->object); break;
  case SYNC_DEPENDENCE: join_signal(&step, SIGNALS_OF_TASKS, event->object); break;
  case SYNC_MEMORY: wait_for_value(&step, event); break;
  case SYNC_STREAM: wait_for_stream(process, &step, event->object); break;
  case SYNC_CONTEXT:
  case SYNC_DEVICE:
  case SYNC_UNKNOWN:
    LIST_EACH (track, step.schedule->clocks.tracks)
      if (is_covered(process, *track, (enum sync_kind)event->kind, event->object))
        clocks_join(step.track, &(*track)->latest);
    break;
  default: clocks_gate(step.track);
  }
}

// ---- The host's waits

// The point is copied, as waiting for it changes the track.
static void await_track(struct clocks *clocks, const struct track *track) {
  struct point latest = track->latest;
  clocks_await(clocks, &latest);
}

static void await_signal(struct clocks *clocks, enum signal_space space, uint64_t object) {
  const struct signal *signal = clocks_find_signal(clocks, space, object);
  if (signal) clocks_await(clocks, &signal->point);
}

// An operation that has been forgotten, or that is a graph's node, may have followed any work.
static void await_operation(struct order *order, uint64_t number) {
  const struct operation *operation = rangemap_get(&order->operations, number);
  if (operation && !operation->capture)
    clocks_await(&order->running.clocks, &operation->onset.point);
  else
    clocks_assume_all_done(&order->running.clocks);
}

void order_host_wait(struct process *process, const struct action *action) {
  const struct host_wait_event *event = &action->event->host_wait;
  struct clocks *clocks = &process->order.running.clocks;
  struct step step;
  switch (event->kind) {
  case SYNC_EVENT: await_signal(clocks, SIGNALS_OF_EVENTS, event->object); break;
  case SYNC_DEPENDENCE: await_signal(clocks, SIGNALS_OF_TASKS, event->object); break;
  case SYNC_OPERATION: await_operation(&process->order, event->object); break;
  case SYNC_STREAM:
    // The wait is a step, since the default stream's rules apply to it too.
    if (streams_step(process, event->object, &step))
      await_track(&step.schedule->clocks, step.track);
    else
      clocks_assume_all_done(clocks);
    break;
  case SYNC_CONTEXT:
  case SYNC_DEVICE:
    LIST_EACH (track, clocks->tracks)
      if (is_covered(process, *track, (enum sync_kind)event->kind, event->object))
        await_track(clocks, *track);
    break;
  default: clocks_assume_all_done(clocks);
  }
}

// Once a host function runs, it can tell any thread that its stream has got that far.
void order_host_function(struct process *process, const struct action *action) {
  const struct host_function_event *event = &action->event->host_function;
  if (!event->has_returned) await_operation(&process->order, event->operation);
}
