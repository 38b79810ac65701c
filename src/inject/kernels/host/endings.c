#include "inject/kernels/host/endings.h"

#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/footprints.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/neighbours.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/spills.h"
#include "inject/kernels/host/waits.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { WATCH_STEP_MS = 10, LAST_WAIT_MS = 10000, LOCK_WAIT_SECONDS = 2, MOST_DEVICES = 256 };

// A device's primary context ends when its last reference is released.
static struct primary_context { uint64_t handle, references; } primaries[MOST_DEVICES];

static pid_t watching_process;
static _Atomic bool is_exiting; // the driver may then be shutting down

// Waits for the current context's work, but not for ever: a kernel may never end, and the program would not
// have waited for it.
static uint32_t wait_with_limit(struct context *context) {
  uint64_t event;
  uint32_t result = DRIVER(cuEventCreate, WORD(&event), ABI_EVENT_WITHOUT_TIMING);
  if (result) return result;
  // An older driver cannot record an event for a whole context.
  if (DRIVER(cuCtxRecordEvent, context->handle, event))
    result = DRIVER(cuEventRecord, event, ABI_STREAM_LEGACY);
  if (!result) {
    for (int waited_ms = 0; waited_ms < LAST_WAIT_MS; waited_ms++) {
      if (DRIVER(cuEventQuery, event) != CUDA_ERROR_NOT_READY) break;
      poll(NULL, 0, 1);
      faults_collect(context);
    }
    result = DRIVER(cuEventQuery, event);
  }
  DRIVER(cuEventDestroy_v2, event);
  return result;
}

static void finish_work(struct context *context) {
  driver_push_context(context->handle);
  uint32_t result = wait_with_limit(context);
  driver_pop_context();
  if (result == CUDA_ERROR_NOT_READY)
    report_unchecked(GAP_IN_KERNELS, "the rest of some kernels",
                     "they were still running 10 seconds after their context or process was to end");
  footprints_collect_all(context);
  waits_note_wait(context, result);
  if (result) context->is_dead = true;
}

// Those that were freed outside a stream's order have been judged already.
static void judge_allocations(const struct context *context) {
  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context != context) continue;
    if (!allocation->is_freed || allocation->freed_event) allocation_judge(allocation);
  }
}

// Unlike all others, stream-ordered allocations would outlive the context.
static void free_quarantined_pool_memory(const struct context *context) {
  RANGEMAP_EACH (entry, &allocations) {
    const struct allocation *allocation = entry.value;
    if (allocation->context == context && allocation->is_freed &&
        allocation->kind == ALLOCATION_STREAM_ORDERED)
      allocation_free_in_driver(allocation);
  }
}

static void prepare_to_end(uint64_t handle) {
  struct context *context = contexts_find(handle);
  if (!context) return;
  bool is_checking = !recovery_has_stopped();
  if (is_checking) finish_work(context);
  context_enter(context);
  if (is_checking) judge_allocations(context);
  free_quarantined_pool_memory(context);
  spills_release_all(context);
  context_leave(context);

  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context == context) allocations_drop(allocation);
  }
  context->is_usable = false;
}

// Makes the call that ends this context, or none with 0. It gives up the lock.
static uint32_t forward_ending(struct checked_call *call, uint64_t handle) {
  lock_give();
  uint32_t result = hook_forward_once(call);
  lock_take_even_if_stopped();
  if (!result) contexts_forget(handle);
  lock_give();
  return result;
}

uint32_t hook_destroy_context(struct checked_call *call) {
  uint64_t handle = call->arguments[0];
  lock_take_even_if_stopped();
  prepare_to_end(handle);
  return forward_ending(call, handle);
}

static struct primary_context *primary_of(uint64_t device_argument) {
  uint32_t device = (uint32_t)device_argument;
  return device < MOST_DEVICES ? &primaries[device] : NULL;
}

uint32_t hook_retain_primary(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  struct primary_context *primary = primary_of(call->arguments[1]);
  if (result || !primary) return result;
  lock_take_even_if_stopped();
  primary->handle = *(uint64_t *)call->arguments[0];
  primary->references++;
  lock_give();
  return 0;
}

uint32_t hook_release_primary(struct checked_call *call) {
  struct primary_context *primary = primary_of(call->arguments[0]);
  lock_take_even_if_stopped();
  if (!primary || !primary->references) return forward_ending(call, 0);
  uint64_t ending = primary->references == 1 ? primary->handle : 0;
  prepare_to_end(ending);
  primary->references--; // only now, since an abandoned attempt is followed by another
  return forward_ending(call, ending);
}

uint32_t hook_reset_primary(struct checked_call *call) {
  const struct primary_context *primary = primary_of(call->arguments[0]);
  lock_take_even_if_stopped();
  uint64_t handle = primary ? primary->handle : 0;
  prepare_to_end(handle);
  return forward_ending(call, handle);
}

static void finish_all_contexts(void *unused) {
  (void)unused;
  // The program may exit while another of its threads holds the lock and waits for a kernel.
  if (!lock_take_within(LOCK_WAIT_SECONDS)) return;
  LIST_EACH (each, contexts) {
    struct context *context = *each;
    if (!context->is_usable) continue;
    finish_work(context);
    context_enter(context);
    judge_allocations(context);
    context_leave(context);
  }
  lock_give();
}

// This is registered after the driver's and cudart's own handlers, so it runs while they still work.
static void at_exit(void) {
  if (getpid() != watching_process) return;
  is_exiting = true;
  struct attempt attempt;
  recovery_try(&attempt, finish_all_contexts, NULL);
}

// This is for a program that leaves its GPU idle. A busy one does the same at its waits. The list may change
// while the lock is given up, so this goes by index.
static void spare_other_programs(void) {
  enum { STEPS_BETWEEN_LOOKS = 50 };
  static unsigned steps;
  if (++steps % STEPS_BETWEEN_LOOKS || !lock_take_within(0)) return;
  for (size_t i = 0; i < contexts.count && !is_exiting; i++) {
    struct context *context = contexts.items[i];
    if (!context->is_usable || !context_is_idle(context) || !memory_pressure_reclaimable(context)) continue;
    driver_push_context(context->handle);
    memory_pressure_spare_others(context);
    driver_pop_context();
  }
  lock_give();
}

static void look_after_contexts(void *unused) {
  (void)unused;
  lock_take_to_collect();
  LIST_EACH (context, contexts)
    if ((*context)->is_usable) faults_collect(*context);
  lock_give_after_collecting();
  neighbours_answer();
  spare_other_programs();
}

static void *watch(void *unused) {
  struct attempt attempt;
  do poll(NULL, 0, WATCH_STEP_MS);
  while (recovery_try(&attempt, look_after_contexts, NULL));
  return unused;
}

// The thread blocks all signals, since the program's are not meant for it.
static void start_thread(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (!pthread_create(&thread, NULL, watch, NULL)) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void endings_start_watching(void) {
  if (watching_process) return;
  watching_process = getpid();
  atexit(at_exit);
  start_thread();
}
