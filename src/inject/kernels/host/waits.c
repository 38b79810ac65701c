#include "inject/kernels/host/waits.h"

#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/writes.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { WATCH_STEP_MS = 50, LAST_WAIT_MS = 10000, LOCK_WAIT_SECONDS = 2, MOST_DEVICES = 256 };

static struct { uint64_t handle, references; } primaries[MOST_DEVICES];
static pid_t watching_process;

static struct context *context_numbered(uint64_t serial) {
  LIST_EACH (context, contexts)
    if ((*context)->serial == serial && (*context)->usable) return *context;
  return NULL;
}

void waits_begin_launch(struct context *context, uint64_t stream) {
  bool is_first = context->launches_begun++ == context->launches_before_period;
  uint64_t identity = stream_identity(stream);
  context->only_stream = is_first || context->only_stream == identity ? identity : 0;
}

void waits_end_launch(uint64_t serial) {
  struct context *context = context_numbered(serial);
  if (context) context->launches_returned++;
}

void waits_note_work(struct context *context, uint64_t stream) {
  waits_begin_launch(context, stream);
  context->launches_returned++;
}

static void end_period(struct context *context) {
  if (context->launches_before_period == context->launches_begun) return;
  context->launches_before_period = context->launches_begun;
  writes_settle(context);
  faults_settle(context);
  if (context->handed.count) {
    context_enter(context);
    for (size_t i = 0; i < context->handed.count; i++) {
      struct block *block = blocks_at(context->handed.items[i]);
      if (!block || block->context != context) continue;
      guards_verify(block);
      block->is_handed = false;
    }
    context->handed.count = 0;
    context_leave(context);
  }
  context->period++;
}

// What a wait that begins now will cover.
struct coverage {
  uint64_t serial, launches;
  bool is_whole;
};

static struct coverage coverage_of(const struct context *context, uint64_t stream) {
  if (!context) return (struct coverage){0};
  return (struct coverage){context->serial, context->launches_begun,
                           context->launches_begun == context->launches_returned &&
                               (!stream || context->only_stream == stream_identity(stream))};
}

static void after_wait(struct coverage covered, uint32_t result) {
  struct context *context = context_numbered(covered.serial);
  if (context && !result && covered.is_whole && covered.launches == context->launches_begun)
    end_period(context);
  else if (context)
    faults_after_failure(context, result);
}

static uint32_t forward_for(struct checked_call *call, uint64_t handle, uint64_t stream) {
  lock_take();
  struct coverage covered = coverage_of(handle ? contexts_find(handle) : contexts_find_current(), stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  after_wait(covered, result);
  lock_give();
  return result;
}

uint32_t waits_forward(struct checked_call *call, uint64_t stream) { return forward_for(call, 0, stream); }
uint32_t hook_wait_for_context(struct checked_call *call) {
  return forward_for(call, HOOK_OPERAND(call, context), 0);
}
uint32_t hook_wait_for_stream(struct checked_call *call) { return forward_for(call, 0, hook_stream(call)); }

uint32_t waits_for_contexts(uint64_t handle) {
  uint32_t result = 0;
  for (size_t i = 0; i < contexts.count && !result; i++) {
    const struct context *context = contexts.items[i];
    if (!context->usable || (handle && context->handle != handle)) continue;
    struct coverage covered = coverage_of(context, 0);
    DRIVER(cuCtxPushCurrent_v2, context->handle);
    lock_give();
    result = DRIVER(cuCtxSynchronize, );
    DRIVER(cuCtxPopCurrent_v2, WORD(&(uint64_t){0}));
    lock_take();
    after_wait(covered, result);
  }
  return result;
}

uint32_t hook_begin_capture(struct checked_call *call) {
  lock_take();
  stream_captures++;
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  stream_captures -= result != 0;
  lock_give();
  return result;
}

// A capture that has gone wrong ends too, with an error.
uint32_t hook_end_capture(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  bool was_capturing = stream_is_capturing(stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  stream_captures -= was_capturing && stream_captures && (!result || !stream_is_capturing(stream));
  lock_give();
  return result;
}

// A kernel may never end, and the program would not have waited for it.
static uint32_t wait_a_while(struct context *context) {
  uint64_t event;
  uint32_t result = DRIVER(cuEventCreate, WORD(&event), ABI_EVENT_WITHOUT_TIMING);
  if (result) return result;
  if (DRIVER(cuCtxRecordEvent, context->handle, event))
    result = DRIVER(cuEventRecord, event, ABI_STREAM_LEGACY);
  for (int waited = 0;
       !result && DRIVER(cuEventQuery, event) == CUDA_ERROR_NOT_READY && waited < LAST_WAIT_MS; waited++) {
    poll(NULL, 0, 1);
    faults_collect(context);
  }
  if (!result) result = DRIVER(cuEventQuery, event);
  DRIVER(cuEventDestroy_v2, event);
  return result;
}

static void conclude(struct context *context, bool ending) {
  DRIVER(cuCtxPushCurrent_v2, context->handle);
  uint32_t result = wait_a_while(context);
  DRIVER(cuCtxPopCurrent_v2, WORD(&(uint64_t){0}));
  if (result == CUDA_ERROR_NOT_READY)
    report_unchecked(GAP_IN_KERNELS, "the rest of some kernels",
                     "they were still running 10 seconds after their context or process was to end");
  after_wait(coverage_of(context, 0), result);
  context->is_dead |= result != 0;
  blocks_conclude(context, ending);
}

static uint32_t end_context(struct checked_call *call, uint64_t handle) {
  struct context *context = contexts_find(handle);
  if (context) conclude(context, true);
  lock_give();
  uint32_t result = recorder->forward(call);
  lock_take();
  if (!result) contexts_forget(handle);
  lock_give();
  return result;
}

uint32_t hook_destroy_context(struct checked_call *call) {
  lock_take();
  return end_context(call, call->arguments[0]);
}

uint32_t hook_retain_primary(struct checked_call *call) {
  uint32_t result = hook_forward(call), device = (uint32_t)call->arguments[1];
  if (result || device >= MOST_DEVICES) return result;
  lock_take();
  primaries[device].handle = *(uint64_t *)call->arguments[0];
  primaries[device].references++;
  lock_give();
  return result;
}

uint32_t hook_release_primary(struct checked_call *call) {
  uint32_t device = (uint32_t)call->arguments[0];
  lock_take();
  bool is_last = device < MOST_DEVICES && primaries[device].references && !--primaries[device].references;
  return end_context(call, is_last ? primaries[device].handle : 0);
}

uint32_t hook_reset_primary(struct checked_call *call) {
  uint32_t device = (uint32_t)call->arguments[0];
  lock_take();
  return end_context(call, device < MOST_DEVICES ? primaries[device].handle : 0);
}

// Registered after the driver's and cudart's own handlers, so it runs while they still work.
static void at_exit(void) {
  if (getpid() != watching_process || !lock_take_within(LOCK_WAIT_SECONDS)) return;
  LIST_EACH (context, contexts)
    if ((*context)->usable) conclude(*context, false);
  lock_give();
}

static void *watch(void *unused) {
  for (;;) {
    poll(NULL, 0, WATCH_STEP_MS);
    lock_take_to_collect();
    LIST_EACH (context, contexts)
      if ((*context)->usable) faults_collect(*context);
    lock_give_after_collecting();
  }
  return unused;
}

void waits_start_watching(void) {
  if (watching_process) return;
  watching_process = getpid();
  atexit(at_exit);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before); // the program's signals are not for this thread
  pthread_t thread;
  if (!pthread_create(&thread, NULL, watch, NULL)) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}
