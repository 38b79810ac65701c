#include "inject/record/core/call.h"

#include "inject/record/core/process.h"
#include "inject/record/core/stack.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/cuda/cuda_driver.h"
#include "inject/record/cuda/unknown_calls.h"
#include "inject/record/loader/binding.h"
#include "inject/record/marks/named_pools.h"
#include "inject/record/offload/frame_watch.h"
#include "inject/record/profile/timings.h"
#include "inject/record/singletons/singletons.h"
#include "runtimes/cuda/cuda_abi.h"

bool call_in_progress(const uint64_t *slot) {
  // An exception or a longjmp can leave a call without our seeing it, so this checks that its frame is still
  // on the stack: further out than ours, and with the same return address.
  const struct outer_call *outer = &self.outer;
  return outer->slot && slot < outer->slot && *outer->slot == outer->return_address;
}

void call_abandon(void) { self.outer.slot = NULL; }

// The program calls a function that only the recorder exports. Returns what the call is to return.
static __attribute__((cold)) uint64_t answer_undefined(const struct api *api) {
  if (api->runtime != RUNTIME_OFFLOAD_CALLBACK) process_note_gap(GAP_UNDEFINED_FUNCTION, api->name, 0);
  return runtime_has(api->runtime, RUNTIME_IS_OFFLOAD) ? 0 : CUDA_ERROR_NOT_FOUND;
}

// The event flags of a call that is made inside a call of another runtime.
static uint8_t nesting_flags(enum runtime inner, enum runtime outer) {
  // An offload call is the program's own even then: it comes from a task or a region that runs on the host.
  if (runtime_has(inner, RUNTIME_IS_OFFLOAD)) return 0;
  return runtime_has(outer, RUNTIME_IS_OFFLOAD) ? EVENT_NESTED | EVENT_FOR_OFFLOAD : EVENT_NESTED;
}

// A call that its runtime makes while it serves a recorded one is not the program's.
static uint64_t run_unrecorded(struct call *call) {
  bool is_runtimes_own =
      call_in_progress(&call->frame->return_address) && self.outer.runtime == call->api->runtime;
  return is_runtimes_own ? call_real(call) : api_handler(call->api)(call);
}

// Every intercepted call comes here from entry.S.
uint64_t call_intercept(struct call_frame *frame, uint32_t entry) {
  struct binding binding = binding_of_entry(entry, frame->return_address);
  struct call call = {.api = binding.api,
                      .real = binding.real,
                      .frame = frame,
                      .words = binding.api->words,
                      .flags = binding.flags};
  if (!call.real) return answer_undefined(call.api);
  if (api_has(call.api, CALL_IS_UNRECORDED)) return run_unrecorded(&call);
  if (call_in_progress(&frame->return_address)) {
    if (self.outer.runtime == call.api->runtime) return call_real(&call); // a runtime using its own interface
    call.flags |= nesting_flags(call.api->runtime, self.outer.runtime);
  }
  const struct control *control = process_control();
  if (!control) return call_real(&call);
  if (control->options & RUN_KERNELS) checker_attach(&call);

  struct outer_call outer = self.outer;
  self.outer = (struct outer_call){&frame->return_address, frame->return_address, call.api->runtime};
  uint64_t result = control->options & RUN_PROFILE ? timings_run_call(&call) : api_handler(call.api)(&call);
  self.outer = outer;
  return result;
}

uint64_t call_intercept_whole(struct call_frame *frame, uint32_t entry) {
  if (entry < ENTRY_POOL_COUNT) return named_pools_intercept(frame, entry);
  return unknown_calls_intercept(frame, entry - ENTRY_POOL_COUNT);
}

static void take_stack(struct call *call) {
  call->stack = stack_take(&call->frame->return_address);
  frame_watch_judge();
}

void call_take_stack(struct call *call) {
  if (call->stack || !spool_enter()) return;
  take_stack(call);
  spool_leave();
}

// Under --profile, notes what the event says of the call's work.
static __attribute__((cold)) void tell_stopwatch(struct stopwatch *watch, enum record_type type,
                                                 const struct event *event) {
  if (type == EVENT_TRANSFER)
    watch->bytes +=
        event->transfer.bytes_written ? event->transfer.bytes_written : event->transfer.bytes_read;
  if (type == EVENT_FILE_READ || type == EVENT_FILE_WRITE) watch->bytes += event->file_io.bytes;
  if (type == EVENT_CONSTRUCT && event->construct.computes) watch->computes = true;
}

struct spool_ticket call_record(struct call *call, enum record_type type, struct event *event) {
  if (!spool_enter()) return (struct spool_ticket){0};
  bool needs_stack = type != EVENT_WORK && type != EVENT_CALL_SITE && type != EVENT_STEP &&
                     type != EVENT_TAKE_BACK && type != EVENT_LATE_HANDLE;
  if (!call->stack && needs_stack) take_stack(call);
  if (call->stopwatch) tell_stopwatch(call->stopwatch, type, event);
  const struct api *api = call->api;
  event->head.type = (uint8_t)type;
  event->head.flags |= call->flags;
  event->head.api = call_api_number(call);
  event->stack = call->stack;
  call->flags |= EVENT_CONTINUED;
  spool_describe_api(event->head.api, api->name, api->runtime_name, api->type_name, call->real);
  struct spool_ticket ticket = spool_add_event(event);
  if (type == EVENT_ACQUIRE || type == EVENT_PLAN_ACQUIRE || type == EVENT_LATE_HANDLE)
    singletons_note(call, event);
  spool_leave();
  return ticket;
}

uint64_t call_record_around(struct call *call, enum record_type type, struct event *event) {
  event->head.flags |= EVENT_IN_CALL;
  struct spool_ticket ticket = call_record(call, type, event);
  uint64_t result = call_real(call);
  uint16_t status = call_status(call, result);
  if (status) self.failures++;
  spool_finish_event(ticket, status);
  return result;
}

__attribute__((cold)) void call_record_failure(struct call *call, uint16_t status, uint64_t bytes) {
  self.failures++;
  if (status == CUDA_ERROR_NOT_READY && call->api->runtime == RUNTIME_CUDA)
    return; // the program is only polling
  struct event event = {.head.result = status,
                        .failure = {.bytes = bytes, .variable = call_destination(call)}};
  if (status == CUDA_ERROR_OUT_OF_MEMORY) event.failure.context = cuda_current_context(call);
  if (call->api->runtime == RUNTIME_CUDA &&
      (status == CUDA_ERROR_NO_BINARY_FOR_GPU || status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION))
    event.failure.architecture = cuda_current_architecture(call);
  call_record(call, EVENT_FAILURE, &event);
}
