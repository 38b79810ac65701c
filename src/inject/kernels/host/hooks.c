// The checker's entry point.
#include "inject/kernels/host/hooks.h"

#include "base/memory.h"
#include "base/text.h"
#include "inject/kernels/host/blocks.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/pools.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const struct hook hooks[] = {
#define HOOK(name, function, ...) {#name, function, {__VA_ARGS__}},
#include "inject/kernels/host/hooks.def"
};
static const struct hook any_other = {"", hook_forward, {NO}};

static bool in_forked_child; // where the driver is of no use, and the lock may be held for ever

// The program's own next allocation would have failed.
void memory_exhausted(void) { abort(); }

static bool is_per_thread(const char *name) {
  return text_ends_with(name, "_ptsz") || text_ends_with(name, "_ptds");
}

static const struct hook *hook_for(const char *name) {
  size_t length = strlen(name) - (is_per_thread(name) ? strlen("_ptsz") : 0);
  for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++)
    if (strlen(hook->name) == length && !strncmp(hook->name, name, length)) return hook;
  return &any_other;
}

uint64_t hook_explicit_stream(const struct checked_call *call, uint64_t stream) {
  return stream ? stream : is_per_thread(call->name) ? ABI_STREAM_PER_THREAD : ABI_STREAM_LEGACY;
}

uint64_t hook_stream(const struct checked_call *call, size_t index) {
  return hook_explicit_stream(call, hook_argument(call, index));
}

uint32_t hook_forward(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  while (result == CUDA_ERROR_OUT_OF_MEMORY) {
    lock_take();
    bool relieved = blocks_give_up_memory(call->hook->function == hook_allocate ? call->arguments[1] : 0);
    lock_give();
    if (!relieved) break;
    result = recorder->forward(call);
  }
  return result;
}

static uint32_t run(struct checked_call *call) {
  if (!text_starts_with(call->name, "cu")) return call->hook->function(call); // a compiler needs no driver
  if (in_forked_child || !driver_connect(call)) return recorder->forward(call);
  uint32_t result = call->hook->function(call);
  if (faults_is_trap(result)) {
    lock_take();
    faults_after_failure(contexts_find_current(), result);
    lock_give();
  }
  return result;
}

static void note_pool(const struct checked_call *call, bool acquires, uint64_t start, uint64_t bytes) {
  if (in_forked_child || !contexts.count) return;
  lock_take();
  pools_note(call, acquires, start, bytes);
  lock_give();
}

static void note_fork(void) { in_forked_child = contexts.count; }

__attribute__((constructor)) static void start(void) { pthread_atfork(NULL, NULL, note_fork); }

__attribute__((visibility("default"))) const struct checker *
gputally_checker(const struct recorder *services) {
  static const struct checker checker = {hook_for, run, note_pool};
  recorder = services;
  return &checker;
}
