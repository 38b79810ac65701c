#include "inject/kernels/host/waits.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/footprints.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/writes.h"

#include <time.h>

enum { EVERY_STREAM = 0 };

static bool has_foreign_kernels;

void waits_note_idle(struct context *context) {
  shadow_allow_launches(&context->shadow, !has_foreign_kernels);
}

void waits_note_foreign_kernels(void) {
  has_foreign_kernels = true;
  LIST_EACH (context, contexts) {
    if (!(*context)->is_usable) continue;
    context_enter(*context);
    shadow_allow_launches(&(*context)->shadow, false);
    context_leave(*context);
  }
}

void waits_prepare_launch(struct context *context, uint64_t stream) {
  transfers_repeat_late_writes(context->shadow.transfers, stream);
  backlog_before_launch(context, stream);
  quarantine_before_launch(context, stream);
}

void waits_begin_launch(struct context *context, uint64_t stream) {
  shadow_allow_launches(&context->shadow, false);
  recovery_abandon_if_stopped(); // the shadow may be wrong, so the checks must be off before the kernel runs
  struct epoch *epoch = &context->epoch;
  uint64_t identity = stream_identity(stream);
  if (context_is_idle(context))
    epoch->only_stream = identity;
  else if (epoch->only_stream != identity)
    epoch->only_stream = 0;
  epoch->launches_begun++;
}

void waits_end_launch(uint64_t serial) {
  struct context *context = contexts_find_serial(serial);
  if (!context) return;
  context->epoch.launches_returned++;
  ASSERT(context->epoch.launches_returned <= context->epoch.launches_begun);
}

void waits_note_work(struct context *context, uint64_t stream) {
  waits_begin_launch(context, stream);
  context->epoch.launches_returned++;
}

static void verify_exposed_guards(struct context *context) {
  LIST_EACH (start, context->exposed) {
    struct allocation *allocation = allocations_at(*start);
    if (!allocation || allocation->context != context) continue;
    guards_verify(allocation);
    allocation->is_exposed = false;
  }
  context->exposed.count = 0;
}

static void end_epoch(struct context *context) {
  struct epoch *epoch = &context->epoch;
  if (context_is_idle(context) && !context->backlog.has_searched) return;
  epoch->launches_before = epoch->launches_begun;
  context_enter(context);
  waits_note_idle(context);
  footprints_collect(context);
  backlog_settle(context);
  tensors_settle(context);
  if (context->backlog.has_searched) shadow_catch_up(&context->shadow);
  context->backlog.has_searched = false;
  writes_settle(context);
  faults_settle(context);
  writes_make_up_for_lateness(context);
  verify_exposed_guards(context);
  quarantine_settle(context);
  quarantine_trim(context);
  context_commit_and_leave(context);
  epoch->number++;
}

// A wait, as things stood when it began.
struct wait {
  uint64_t context_serial; // 0 if the context is not followed
  uint64_t launches_begun;
  bool covers_all_work;
};

static struct wait begin_wait(const struct context *context, uint64_t stream) {
  if (!context) return (struct wait){0};
  const struct epoch *epoch = &context->epoch;
  // A launch that another thread has begun may reach the driver only after this wait does.
  bool is_all_queued = epoch->launches_begun == epoch->launches_returned;
  bool covers_streams =
      stream == EVERY_STREAM || context_is_idle(context) || epoch->only_stream == stream_identity(stream);
  return (struct wait){
      .context_serial = context->serial,
      .launches_begun = epoch->launches_begun,
      .covers_all_work = is_all_queued && covers_streams,
  };
}

static void end_wait(struct wait wait, uint32_t result) {
  struct context *context = contexts_find_serial(wait.context_serial);
  if (!context) return;
  bool has_launched_since = wait.launches_begun != context->epoch.launches_begun;
  if (!result && wait.covers_all_work && !has_launched_since)
    end_epoch(context);
  else
    faults_after_failure(context, result);
}

void waits_note_wait(struct context *context, uint32_t result) {
  end_wait(begin_wait(context, EVERY_STREAM), result);
}

// With a handle of 0, the wait is in the current context.
static uint32_t forward_wait(struct checked_call *call, uint64_t handle, uint64_t stream) {
  lock_take();
  const struct context *context = handle ? contexts_find(handle) : contexts_find_current();
  struct wait wait = begin_wait(context, stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  end_wait(wait, result);
  // The program expects to wait here, so this is the place to catch up.
  struct context *current = result ? NULL : contexts_find_current();
  if (current) tensors_note_signal(current);
  if (current) footprints_collect(current);
  if (current && context_is_idle(current)) {
    quarantine_trim(current);
    shadow_catch_up(&current->shadow);
    memory_pressure_spare_others(current);
  }
  lock_give();
  return result;
}

uint32_t waits_forward(struct checked_call *call, uint64_t stream) { return forward_wait(call, 0, stream); }

uint32_t hook_wait_for_stream(struct checked_call *call) { return waits_forward(call, hook_stream(call)); }

uint32_t hook_wait_for_context(struct checked_call *call) {
  return forward_wait(call, HOOK_OPERAND(call, context), EVERY_STREAM);
}

// Such work is like a kernel that waits for the host: what is queued behind it may not start for a long time.
uint32_t hook_hold_stream(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  stored_pointers_note_host_work();
  struct context *context = stream_is_capturing(stream) ? NULL : contexts_current();
  uint64_t serial = context ? context->serial : 0;
  if (context) waits_begin_launch(context, stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  waits_end_launch(serial);
  lock_give();
  return result;
}

// Gives an event that follows all the context's work. An older driver can record it only behind the streams
// that wait for the default one.
static uint32_t record_all_work(const struct context *context, uint64_t *event) {
  uint32_t result = DRIVER(cuEventCreate, WORD(event), ABI_EVENT_WITHOUT_TIMING);
  if (result) return result;
  if (DRIVER(cuCtxRecordEvent, context->handle, *event)) DRIVER(cuEventRecord, *event, ABI_STREAM_LEGACY);
  return 0;
}

bool waits_finds_idle(const struct context *context, unsigned limit_ms) {
  if (streams_captures_under_way) return false;
  if (context_is_idle(context)) return true;
  uint64_t event;
  if (DRIVER(cuEventCreate, WORD(&event), ABI_EVENT_WITHOUT_TIMING)) return false;
  bool is_idle =
      !DRIVER(cuCtxRecordEvent, context->handle, event) && !streams_wait_for_event(event, limit_ms);
  DRIVER(cuEventDestroy_v2, event);
  return is_idle;
}

struct context *waits_pause(uint64_t serial) {
  enum { PAUSE_NANOSECONDS = 100 * 1000 };
  lock_give();
  nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
  lock_take();
  return contexts_find_serial(serial);
}

// Destroys the event. That ends with its context, so it is only touched under the lock.
static uint32_t wait_with_pauses(uint64_t serial, uint64_t event, unsigned limit_ms) {
  double deadline = clock_seconds() + limit_ms / 1000.0;
  uint32_t result = DRIVER(cuEventQuery, event);
  while (result == CUDA_ERROR_NOT_READY && clock_seconds() < deadline) {
    if (!waits_pause(serial)) return CUDA_ERROR_DEINITIALIZED;
    result = DRIVER(cuEventQuery, event);
  }
  DRIVER(cuEventDestroy_v2, event);
  return result;
}

// The first wait lets other threads in, as a kernel may be waiting for one of them. The second keeps them
// out, so that they cannot launch more.
uint32_t waits_drain(struct context *context, unsigned limit_ms) {
  uint64_t serial = context->serial;
  uint64_t event;
  uint32_t result = record_all_work(context, &event);
  if (result) return result;
  result = wait_with_pauses(serial, event, limit_ms);
  if (result) return result;

  result = record_all_work(context, &event);
  if (result) return result;
  result = streams_wait_for_event(event, limit_ms);
  DRIVER(cuEventDestroy_v2, event);
  return result;
}

// The list may change while the lock is given up, so this goes by index.
uint32_t waits_for_contexts(uint64_t handle) {
  for (size_t i = 0; i < contexts.count; i++) {
    const struct context *context = contexts.items[i];
    if (!context->is_usable || (handle != EVERY_CONTEXT && context->handle != handle)) continue;
    struct wait wait = begin_wait(context, EVERY_STREAM);
    driver_push_context(context->handle);
    lock_give();
    uint32_t result = DRIVER(cuCtxSynchronize, );
    driver_pop_context();
    lock_take();
    end_wait(wait, result);
    if (result) return result;
  }
  return 0;
}
