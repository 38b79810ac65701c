// The checker's entry point, and what all hooks share.
#include "inject/kernels/host/hooks.h"

#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/library_calls.h"
#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/spills.h"
#include "inject/kernels/host/stale_data.h"
#include "inject/kernels/host/stopped.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/unknown_work.h"
#include "inject/kernels/host/writes.h"

#define NO_HOOK hook_forward
static hook_function *const hooks[API_COUNT] = {
#define ENTRY(name, declared_as, words, type, handler, hook, ...) hook,
#include "runtimes/table.def"
};

// In such a child the driver is of no use, and the lock may be held for ever.
static bool was_forked_from_cuda_process;

hook_function *hook_of(const struct checked_call *call) { return hooks[call->api->row]; }

uint64_t hook_explicit_stream(const struct checked_call *call, uint64_t stream) {
  if (stream) return stream;
  return api_has(call->api, CALL_PER_THREAD_STREAM) ? ABI_STREAM_PER_THREAD : ABI_STREAM_LEGACY;
}

uint64_t hook_stream(const struct checked_call *call) {
  return hook_explicit_stream(call, HOOK_OPERAND(call, stream));
}

uint32_t hook_forward_once(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  // A call that lacked memory has had no effect, and may well succeed once we have given up ours.
  if (result != CUDA_ERROR_OUT_OF_MEMORY) recovery_note_result(result);
  return result;
}

static enum relief relieve_memory_for(struct checked_call *call) {
  lock_take_even_if_stopped();
  enum relief relief;
  if (recovery_has_stopped())
    relief = stopped_give_up_memory() ? HAS_FREED : NOTHING_TO_FREE;
  else
    relief = memory_pressure_relieve(call);
  lock_give();
  return relief;
}

uint32_t hook_forward(struct checked_call *call) {
  if (spills_take_free(call)) return 0;
  for (;;) {
    uint32_t result = hook_forward_once(call);
    if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;
    enum relief relief = relieve_memory_for(call);
    if (relief == HAS_SERVED) return 0;
    if (relief != HAS_FREED) return result;
  }
}

static void run_hook(void *data) {
  struct checked_call *call = data;
  // What this call acquires may be given the addresses of a graph that is gone.
  if (call->api->runtime == RUNTIME_CUDA && api_has(call->api, CALL_ACQUIRES) && graph_blocks_have_orphans) {
    lock_take();
    graph_blocks_forget_orphans();
    lock_give();
  }
  uint32_t result = hook_of(call)(call);
  recovery_note_result(result);
  if (call->api->runtime != RUNTIME_CUDA || !faults_is_trap(result)) return;
  lock_take();
  faults_after_failure(contexts_find_current(), result);
  lock_give();
}

static uint32_t run(struct checked_call *call) {
  // NVRTC and nvJitLink need no driver.
  bool is_drivers = call->api->runtime == RUNTIME_CUDA;
  if (is_drivers && (was_forked_from_cuda_process || !driver_connect(call))) return recorder->forward(call);

  struct checked_call changed = *call; // a hook may change the arguments, and a second try needs the first
  struct attempt attempt;
  if (recovery_try(&attempt, run_hook, &changed)) return attempt.result;
  return stopped_finish_call(call, &attempt);
}

struct pool_event {
  const struct checked_call *call;
  bool acquires;
  uint64_t start, bytes;
};

static void run_pool_event(void *data) {
  const struct pool_event *event = data;
  lock_take();
  if (event->acquires)
    tensors_add(event->call, event->start, event->bytes);
  else
    tensors_release(event->call, event->start, event->bytes);
  lock_give();
}

static void note_pool(const struct checked_call *call, bool acquires, uint64_t start, uint64_t bytes) {
  if (was_forked_from_cuda_process || !contexts.count) return;
  struct pool_event event = {.call = call, .acquires = acquires, .start = start, .bytes = bytes};
  struct attempt attempt;
  recovery_try(&attempt, run_pool_event, &event);
}

// It leaves in the request what to ask the pool for.
static void run_request(void *data) {
  struct pool_request *request = data;
  request->bytes = tensors_begin_request(*request);
}

static uint64_t begin_request(struct pool_request request) {
  struct attempt attempt;
  if (!was_forked_from_cuda_process) recovery_try(&attempt, run_request, &request);
  return request.bytes;
}

static void run_device_write(void *data) {
  const struct range *range = data;
  lock_take();
  const struct allocation *allocation = allocations_live_at(range->start);
  if (allocation) {
    struct range whole = allocation_range(allocation);
    struct range written = range_is_empty(*range) ? whole : range_overlap(*range, whole);
    writes_mark_box(box_of_bytes(written.start, range_bytes(written)));
  }
  lock_give();
}

static void note_device_write(uint64_t start, uint64_t bytes) {
  if (was_forked_from_cuda_process || !contexts.count) return;
  struct range range = {start, start + bytes};
  struct attempt attempt;
  recovery_try(&attempt, run_device_write, &range);
}

struct mapping_note {
  enum mapping_news news;
  uint64_t host, bytes;
};

static void run_mapping_note(void *data) {
  const struct mapping_note *event = data;
  stale_data_note(event->news, event->host, event->bytes);
}

static void note_mapping(enum mapping_news news, uint64_t host, uint64_t bytes) {
  if (was_forked_from_cuda_process) return;
  struct mapping_note event = {.news = news, .host = host, .bytes = bytes};
  struct attempt attempt;
  recovery_try(&attempt, run_mapping_note, &event);
}

struct comparison_request {
  device_address_finder *find;
  const void *data;
};

static void run_comparison(void *data) {
  const struct comparison_request *request = data;
  stale_data_compare(request->find, request->data);
}

static void compare_mappings(device_address_finder *find, const void *data) {
  if (was_forked_from_cuda_process || !contexts.count) return;
  struct comparison_request request = {.find = find, .data = data};
  struct attempt attempt;
  recovery_try(&attempt, run_comparison, &request);
}

static void run_unknown_call(void *name) {
  lock_take();
  unknown_work_note_call(name);
  lock_give();
}

static void note_unknown_call(const char *name) {
  if (was_forked_from_cuda_process) return;
  struct attempt attempt;
  recovery_try(&attempt, run_unknown_call, (void *)name);
}

struct library_beginning {
  const struct checked_call *call;
  const struct library_work *work;
  uint64_t caller;
};

static void run_library_beginning(void *data) {
  const struct library_beginning *beginning = data;
  library_calls_begin(beginning->call, beginning->work, beginning->caller);
}

static void begin_library_work(const struct checked_call *call, const struct library_work *work,
                               uint64_t caller) {
  if (was_forked_from_cuda_process || !contexts.count) return;
  struct library_beginning beginning = {.call = call, .work = work, .caller = caller};
  struct attempt attempt;
  recovery_try(&attempt, run_library_beginning, &beginning);
}

static void run_library_end(void *outcome) { library_calls_end(*(const enum library_outcome *)outcome); }

static void end_library_work(enum library_outcome outcome) {
  if (was_forked_from_cuda_process) return;
  struct attempt attempt;
  recovery_try(&attempt, run_library_end, &outcome);
}

static void note_fork(void) { was_forked_from_cuda_process = contexts.count > 0; }

__attribute__((constructor)) static void start(void) { pthread_atfork(NULL, NULL, note_fork); }

__attribute__((visibility("default"))) const struct checker *
gputally_checker(const struct recorder *services) {
  static const struct checker checker = {.run = run,
                                         .note_pool = note_pool,
                                         .begin_request = begin_request,
                                         .end_request = tensors_end_request,
                                         .note_mapping = note_mapping,
                                         .begin_library_work = begin_library_work,
                                         .end_library_work = end_library_work,
                                         .compare_mappings = compare_mappings,
                                         .note_device_write = note_device_write,
                                         .note_unknown_call = note_unknown_call};
  recorder = services;
  return &checker;
}
