// Handlers for calls that their row describes completely.
#include "inject/record/core/generic.h"

#include "inject/record/core/handlers.h"
#include "inject/record/cuda/cuda_driver.h"

uint64_t on_call(struct call *call) {
  uint64_t result = call_real(call);
  call_failed(call, result, 0);
  return result;
}

uint64_t on_unrecorded(struct call *call) { return call_real(call); }

uint64_t on_probe(struct call *call) {
  call->flags |= EVENT_PROBING;
  return on_call(call);
}

void generic_record_acquisition(struct call *call, uint64_t bytes) {
  struct event event = {
      .acquire = {.handle = CALL_OPERAND(call, handle), .bytes = bytes, .variable = call_destination(call)}};
  if (!event.acquire.handle) return; // a request for no bytes
  event.acquire.context = cuda_current_context(call);
  call_record(call, EVENT_ACQUIRE, &event);
}

uint64_t on_acquire(struct call *call) {
  uint64_t result = call_real(call);
  uint64_t bytes = CALL_OPERAND(call, bytes);
  if (!call_failed(call, result, bytes)) generic_record_acquisition(call, bytes);
  return result;
}

// For a handle that does not belong to the thread's current context, such as a green context's stream.
uint64_t on_acquire_without_context(struct call *call) {
  uint64_t result = call_real(call);
  if (!call_failed(call, result, 0))
    call_record(call, EVENT_ACQUIRE, &(struct event){.acquire.handle = CALL_OPERAND(call, handle)});
  return result;
}

// Records an event for each handle in the array, after the call: only then is the array known to be valid.
static uint64_t record_each(struct call *call, enum record_type type) {
  uint64_t result = call_real(call);
  const uint64_t *handles = (const uint64_t *)CALL_OPERAND(call, handle);
  if (call_failed(call, result, 0) || !handles) return result;
  for (uint64_t i = 0; i < CALL_OPERAND(call, count); i++) {
    uint64_t context = cuda_current_context(call);
    if (type == EVENT_ACQUIRE)
      call_record(call, type, &(struct event){.acquire = {.handle = handles[i], .context = context}});
    else
      call_record(call, type, &(struct event){.release = {.handle = handles[i], .context = context}});
  }
  return result;
}

uint64_t on_acquire_each(struct call *call) { return record_each(call, EVENT_ACQUIRE); }
uint64_t on_release_each(struct call *call) { return record_each(call, EVENT_RELEASE); }

uint64_t on_retain(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  struct event event = {
      .retain = {.handle = CALL_OPERAND(call, handle), .references = CALL_OPERAND(call, references)}};
  call_record(call, EVENT_RETAIN, &event);
  return result;
}

uint64_t on_release(struct call *call) {
  struct event event = {.release = {.handle = CALL_OPERAND(call, handle),
                                    .bytes = CALL_OPERAND(call, bytes),
                                    .references = CALL_OPERAND(call, references)}};
  return call_record_around(call, EVENT_RELEASE, &event);
}

// Each context numbers these handles by itself, so the handle alone does not say which one is meant.
uint64_t on_release_in_context(struct call *call) {
  struct event event = {
      .release = {.handle = CALL_OPERAND(call, handle), .context = cuda_current_context(call)}};
  return call_record_around(call, EVENT_RELEASE, &event);
}
