#include "inject/kernels/host/contexts.h"

#include "base/clock.h"
#include "format/kernel_gaps.h"
#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/endings.h"
#include "inject/kernels/host/footprints.h"
#include "inject/kernels/host/neighbours.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/windows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

context_list contexts;

static struct context *find_any(uint64_t handle) {
  LIST_EACH (context, contexts)
    if ((*context)->handle == handle) return *context;
  return NULL;
}

struct context *contexts_find(uint64_t handle) {
  struct context *context = find_any(handle);
  return context && context->is_usable ? context : NULL;
}

struct context *contexts_find_serial(uint64_t serial) {
  LIST_EACH (context, contexts)
    if ((*context)->serial == serial && (*context)->is_usable) return *context;
  return NULL;
}

static uint64_t current_handle(void) {
  uint64_t handle;
  if (DRIVER(cuCtxGetCurrent, WORD(&handle))) return 0;
  return handle;
}

struct context *contexts_find_current(void) {
  return contexts_find(current_handle());
}

static void report_failed_set_up(uint32_t result) {
  char why[64] = "the device has no memory to spare for the checks";
  if (result != CUDA_ERROR_OUT_OF_MEMORY)
    snprintf(why, sizeof why, "setting up the checks failed (error %u)", result);
  report_unchecked(GAP_IN_KERNELS, KERNELS_OF_A_CONTEXT, why);
}

// A context that cannot be set up is listed too, so that this is tried only once.
static struct context *add_context(uint64_t handle) {
  static uint64_t last_serial;
  struct context *context = NEW(struct context);
  context->handle = handle;
  context->serial = ++last_serial;
  context->epoch.number = 1;
  context->free_memory_seen = clock_seconds();
  uint32_t result = shadow_set_up(&context->shadow);
  context->is_usable = !result;
  *LIST_ADD(contexts) = context;
  if (result) {
    report_failed_set_up(result);
    return NULL;
  }
  recorder->log("kernel checker: set up the shadow of context %" PRIu64, context->serial);
  waits_note_idle(context);
  neighbours_join(context);
  endings_start_watching();
  return context;
}

struct context *contexts_current(void) {
  uint64_t handle = current_handle();
  struct context *context = find_any(handle);
  if (context) return context->is_usable ? context : NULL;
  // After a reset, cudart brings the context back only once a call has failed.
  if (!handle || !driver_has_live_context()) return NULL;
  return add_context(handle);
}

static void free_context(struct context *context) {
  neighbours_leave(context);
  shadow_free(&context->shadow);
  windows_free(context);
  tensors_free(context);
  footprints_free(context);
  rangemap_free(&context->unwritten, NULL);
  rangemap_free(&context->unguarded, NULL);
  backlog_free(&context->backlog);
  quarantine_free(&context->quarantine);
  free(context->exposed.items);
  free(context->recorded);
  free(context);
}

void contexts_forget(uint64_t handle) {
  LIST_EACH (slot, contexts) {
    if ((*slot)->handle != handle) continue;
    free_context(*slot);
    contexts.count--;
    *slot = contexts.items[contexts.count];
    return;
  }
}

void context_enter(const struct context *context) { driver_push_context(context->handle); }

void context_leave(const struct context *context) {
  transfers_wait(context->shadow.transfers);
  driver_pop_context();
}

void context_commit_and_leave(struct context *context) {
  shadow_commit(&context->shadow);
  driver_pop_context();
}
