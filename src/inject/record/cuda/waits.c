#include "inject/record/cuda/waits.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/order.h"
#include "inject/record/cuda/captures.h"
#include "inject/record/cuda/cuda_driver.h"
#include "inject/record/cuda/pinned.h"
#include "inject/record/cuda/streams.h"

// The hashes of events that other processes can see. A collision only makes the check quieter.
enum { SHARED_EVENT_SLOTS = 1 << 14 };
static _Atomic bool shared_events[SHARED_EVENT_SLOTS];
static _Atomic bool has_shared_events;
static _Atomic bool has_waited_for_flag; // when such a wait ends is never known

static _Atomic bool *shared_event_slot(uint64_t event) {
  return &shared_events[hash_index(event) % SHARED_EVENT_SLOTS];
}

static bool succeeded(const struct call *call, uint64_t result) { return !call_status(call, result); }

// ---- The host

void waits_record(struct call *call, enum sync_kind kind, uint64_t object) {
  struct host_wait_event wait = {
      .kind = kind, .object = object, .is_query = api_has(call->api, CALL_ONLY_ASKS)};
  pinned_before_wait(kind, object);
  order_record(call, EVENT_HOST_WAIT, (struct event){.host_wait = wait});
}

// What is released may belong to another context than the thread's.
void waits_record_implicit(struct call *call) { waits_record(call, SYNC_CONTEXT, 0); }

// A green context's streams belong to its primary context too, under another handle. So once there is a green
// context, a wait counts for all contexts.
uint64_t on_context_wait(struct call *call) {
  uint64_t result = on_call(call);
  if (!succeeded(call, result)) return result;
  uint64_t context = CALL_OPERAND(call, context);
  if (!context) context = cuda_thread_context(call);
  waits_record(call, SYNC_CONTEXT, cuda_has_green_contexts() ? 0 : context);
  return result;
}

uint64_t on_stream_wait(struct call *call) {
  uint64_t result = on_call(call);
  struct stream *stream = succeeded(call, result) ? streams_find(call, CALL_OPERAND(call, stream)) : NULL;
  if (stream) waits_record(call, SYNC_STREAM, stream->number);
  return result;
}

uint64_t on_event_wait(struct call *call) {
  uint64_t result = on_call(call);
  if (!succeeded(call, result)) return result;
  waits_record(call, SYNC_EVENT, CALL_OPERAND(call, handle));
  if (CALL_HAS_OPERAND(call, parent)) waits_record(call, SYNC_EVENT, CALL_OPERAND(call, parent));
  return result;
}

uint64_t on_unknown_order(struct call *call) {
  uint64_t result = on_call(call);
  if (succeeded(call, result)) waits_record(call, SYNC_UNKNOWN, 0);
  return result;
}

// ---- Events

uint64_t on_event_share(struct call *call) {
  uint64_t result = api_has(call->api, CALL_ACQUIRES) ? on_acquire(call) : on_call(call);
  if (!succeeded(call, result)) return result;
  *shared_event_slot(CALL_OPERAND(call, handle)) = true;
  has_shared_events = true;
  return result;
}

// Another process that waits for a shared event can pass on what it has learnt in ways that we do not see.
uint64_t on_event_record(struct call *call) {
  uint64_t result = on_call(call);
  struct stream *stream = succeeded(call, result) ? streams_use(call) : NULL;
  if (!stream) return result;
  uint64_t event = CALL_OPERAND(call, handle);
  if (stream->graph && (CALL_OPERAND(call, flags) & ABI_EVENT_IS_EXTERNAL)) captures_note_outside_order();
  order_signal(call, stream->number, SYNC_EVENT, event);
  if (has_shared_events && *shared_event_slot(event)) order_signal(call, stream->number, SYNC_UNKNOWN, 0);
  return result;
}

uint64_t on_stream_wait_event(struct call *call) {
  uint64_t result = on_call(call);
  struct stream *stream = succeeded(call, result) ? streams_find(call, CALL_OPERAND(call, stream)) : NULL;
  if (!stream) return result;
  captures_notice_join(call, stream);
  streams_take_turn(stream);
  if (stream->graph && (CALL_OPERAND(call, flags) & ABI_EVENT_IS_EXTERNAL)) captures_note_outside_order();
  order_stream_wait(call, stream->number, SYNC_EVENT, CALL_OPERAND(call, handle));
  return result;
}

// ---- Flags in memory, and semaphores

// `type` is EVENT_SIGNAL or EVENT_STREAM_WAIT.
static void record_flag(struct call *call, enum record_type type, struct stream_sync_event flag) {
  struct stream *stream = streams_use(call);
  if (!stream) return;
  if (stream->graph) captures_note_outside_order();
  if (type == EVENT_STREAM_WAIT && !atomic_exchange(&has_waited_for_flag, true)) pinned_count_holds(1);
  flag.stream = stream->number;
  order_record(call, type, (struct event){.stream_sync = flag});
}

static enum record_type direction_of(const struct call *call) {
  return api_has(call->api, CALL_SIGNALS) ? EVENT_SIGNAL : EVENT_STREAM_WAIT;
}

// It is recorded before the call, since another thread may see the flag before that returns.
uint64_t on_memory_flag(struct call *call) {
  record_flag(call, direction_of(call),
              (struct stream_sync_event){
                  .kind = SYNC_MEMORY, .object = CALL_OPERAND(call, to), .value = CALL_OPERAND(call, value)});
  return on_call(call);
}

uint64_t on_memory_flags(struct call *call) {
  uint64_t result = on_call(call);
  const struct abi_memory_operation *operations = CALL_POINTER(call, description);
  for (uint64_t i = 0; succeeded(call, result) && operations && i < CALL_OPERAND(call, count); i++) {
    int type = operations[i].type;
    bool is_wide = type == ABI_WAIT_VALUE_64 || type == ABI_WRITE_VALUE_64;
    struct stream_sync_event flag = {.kind = SYNC_MEMORY,
                                     .object = operations[i].address,
                                     .value = is_wide ? operations[i].value : (uint32_t)operations[i].value};
    if (type == ABI_WAIT_VALUE_32 || type == ABI_WAIT_VALUE_64)
      record_flag(call, EVENT_STREAM_WAIT, flag);
    else if (type == ABI_WRITE_VALUE_32 || type == ABI_WRITE_VALUE_64)
      record_flag(call, EVENT_SIGNAL, flag);
    else if (type != ABI_FLUSH_REMOTE_WRITES && type != ABI_MEMORY_BARRIER)
      record_flag(call, EVENT_SIGNAL, (struct stream_sync_event){.kind = SYNC_UNKNOWN});
  }
  return result;
}

uint64_t on_semaphores(struct call *call) {
  uint64_t result = on_call(call);
  const uint64_t *semaphores = CALL_POINTER(call, handle);
  for (uint64_t i = 0; succeeded(call, result) && semaphores && i < CALL_OPERAND(call, count); i++)
    record_flag(call, direction_of(call),
                (struct stream_sync_event){.kind = SYNC_SEMAPHORE, .object = semaphores[i]});
  return result;
}

// The graphics API goes on after the stream's work, and the program may wait for it there.
uint64_t on_graphics_unmap(struct call *call) {
  uint64_t result = on_release_each(call);
  if (succeeded(call, result))
    record_flag(call, EVENT_SIGNAL, (struct stream_sync_event){.kind = SYNC_UNKNOWN});
  return result;
}

// ---- Other work

// Its bytes are not known, but it takes its turn with the legacy stream. With no stream, it may block.
uint64_t on_stream_work(struct call *call) {
  uint64_t result = on_call(call);
  if (!succeeded(call, result)) return result;
  pinned_note_writer(PINNED_WRITER_LIKELY);
  uint64_t operation = streams_enqueue(call, streams_use(call), OPERATION_TRANSFER, ENQUEUE_HAS_NO_EVENTS);
  if (operation && !CALL_HAS_OPERAND(call, stream)) waits_record(call, SYNC_OPERATION, operation);
  return result;
}
