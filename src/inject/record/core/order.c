#include "inject/record/core/order.h"

#include <stdatomic.h>

static _Atomic uint32_t stream_count;
static _Atomic uint64_t operation_count;

static void describe(const struct description *description) {
  if (!spool_enter()) return;
  spool_add_description(description);
  spool_leave();
}

uint32_t order_add_stream(struct stream_description stream) {
  stream.number = atomic_fetch_add(&stream_count, 1) + 1;
  if (stream.kind == STREAM_PER_THREAD) stream.thread = spool_thread_number();
  describe(DESCRIPTION(&stream));
  return (uint32_t)stream.number;
}

uint64_t order_new_operation(void) {
  return atomic_fetch_add_explicit(&operation_count, 1, memory_order_relaxed) + 1;
}

void order_record(const struct call *call, enum record_type type, struct event event) {
  if (!spool_enter()) return;
  const struct api *api = call->api;
  event.head = (struct record_head){.type = (uint8_t)type,
                                    .flags = call->flags | EVENT_CONTINUED | RECORD_SKIPPABLE,
                                    .api = call_api_number(call)};
  event.stack = call->stack;
  spool_describe_api(event.head.api, api->name, api->runtime_name, api->type_name, call->real);
  spool_add_event(&event);
  spool_leave();
}

uint64_t order_enqueue(struct call *call, uint32_t stream, enum operation_kind kind, unsigned flags) {
  struct enqueue_event enqueue = {
      .operation = order_new_operation(), .stream = stream, .kind = kind, .flags = flags};
  call_take_stack(call);
  order_record(call, EVENT_ENQUEUE, (struct event){.enqueue = enqueue});
  return enqueue.operation;
}

void order_add_access(const struct access_description *access) { describe(DESCRIPTION(access)); }

void order_signal(struct call *call, uint32_t stream, enum sync_kind kind, uint64_t object) {
  order_record(call, EVENT_SIGNAL,
               (struct event){.stream_sync = {.stream = stream, .kind = kind, .object = object}});
}

void order_stream_wait(struct call *call, uint32_t stream, enum sync_kind kind, uint64_t object) {
  order_record(call, EVENT_STREAM_WAIT,
               (struct event){.stream_sync = {.stream = stream, .kind = kind, .object = object}});
}

void order_host_wait(struct call *call, enum sync_kind kind, uint64_t object) {
  order_record(call, EVENT_HOST_WAIT, (struct event){.host_wait = {.kind = kind, .object = object}});
}

void order_note_doubt(const char *why) {
  describe(DESCRIPTION(&(struct gap_description){.reason = GAP_ORDER_IN_DOUBT, .what = why}));
}
