// The checker's entry point.
#include "inject/kernels/host/hooks.h"

#include "base/memory.h"
#include "inject/kernels/host/blocks.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/pools.h"

#include <pthread.h>
#include <stdlib.h>

#define NO_HOOK hook_forward
static hook_function *const hooks[API_COUNT] = {
#define ENTRY(name, declared_as, words, type, handler, hook, ...) hook,
#include "runtimes/table.def"
};

static bool in_forked_child; // where the driver is of no use, and the lock may be held for ever

// The program's own next allocation would have failed.
void memory_exhausted(void) { abort(); }

hook_function *hook_of(const struct checked_call *call) { return hooks[call->api->row]; }

uint64_t hook_explicit_stream(const struct checked_call *call, uint64_t stream) {
  if (stream) return stream;
  return api_has(call->api, CALL_PER_THREAD_STREAM) ? ABI_STREAM_PER_THREAD : ABI_STREAM_LEGACY;
}

uint64_t hook_stream(const struct checked_call *call) {
  return hook_explicit_stream(call, HOOK_OPERAND(call, stream));
}

uint32_t hook_forward(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  while (result == CUDA_ERROR_OUT_OF_MEMORY) {
    lock_take();
    bool relieved = blocks_give_up_memory(hook_of(call) == hook_allocate ? call->arguments[1] : 0);
    lock_give();
    if (!relieved) break;
    result = recorder->forward(call);
  }
  return result;
}

static uint32_t run(struct checked_call *call) {
  if (call->api->runtime != RUNTIME_CUDA) return hook_of(call)(call); // a compiler needs no driver
  if (in_forked_child || !driver_connect(call)) return recorder->forward(call);
  uint32_t result = hook_of(call)(call);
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
  static const struct checker checker = {run, note_pool};
  recorder = services;
  return &checker;
}
