#include "inject/record/offload/tasks.h"

#include "inject/record/core/order.h"
#include "inject/record/loader/binding.h"

#include <stdatomic.h>

enum { MOST_PENDING = 16, FUNCTION_ARGUMENT = 1 }; // of GOMP_target_ext

static struct task {
  _Atomic bool is_taken;
  uint32_t device;
  struct call call; // that made it: only its api and real function
  uint64_t operation;
  void (*function)(void *);
  struct construct_writes writes;
} tasks[MOST_PENDING];
static _Atomic uint32_t pending_count;

void tasks_note_unfollowed(void) {
  static _Atomic bool is_noted;
  if (!atomic_exchange(&is_noted, true))
    order_note_doubt(
        "OpenMP's `nowait` is followed only for GCC's target regions that run on the host, outside "
        "parallel regions");
}

bool tasks_are_pending(void) { return pending_count; }

// Dependences may lead through the host's tasks, which are not seen. So a construct that has any comes after
// all.
static uint64_t enqueue(const struct construct *construct, int32_t handle) {
  struct call *call = construct->call;
  uint32_t stream = order_add_stream((struct stream_description){
      .kind = STREAM_OPENMP_TASK, .handle = (uint64_t)(int64_t)handle, .context = construct->device});
  if (construct->has_dependences) order_stream_wait(call, stream, SYNC_DEVICE, construct->device);
  return order_enqueue(call, stream, OPERATION_CONSTRUCT, ENQUEUE_HAS_NO_EVENTS);
}

void tasks_add_work(const struct construct *construct, const struct queued_access *accesses, size_t count) {
  if (!count || construct->has_dependences || construct->device >= MOST_ADDRESSED_DEVICES) return;
  uint64_t operation = enqueue(construct, construct->is_async ? 0 : QUEUE_SYNCHRONOUS);
  queues_add_accesses(operation, construct->device, accesses, count);
  order_host_wait(construct->call, SYNC_OPERATION, operation);
}

static void run(struct task *task, void *data) {
  construct_writes_renew(&task->writes);
  task->function(data);
  struct queued_access changes[MOST_SAMPLED_CHANGES];
  queues_add_accesses(task->operation, task->device, changes, construct_writes_find(&task->writes, changes));
  order_host_wait(&task->call, SYNC_OPERATION, task->operation);
  pending_count--;
  task->is_taken = false;
}

// A region's function is given only its own data, so each slot has a function of its own to stand in for it.
// clang-format off
#define EACH_SLOT(SLOT) \
  SLOT(0) SLOT(1) SLOT(2) SLOT(3) SLOT(4) SLOT(5) SLOT(6) SLOT(7) \
  SLOT(8) SLOT(9) SLOT(10) SLOT(11) SLOT(12) SLOT(13) SLOT(14) SLOT(15)
#define DEFINE_RUNNER(index) static void run_##index(void *data) { run(&tasks[index], data); }
#define LIST_RUNNER(index) run_##index,
EACH_SLOT(DEFINE_RUNNER)
static void (*const runners[MOST_PENDING])(void *) = {EACH_SLOT(LIST_RUNNER)};
// clang-format on

static bool is_outside_parallel(const struct call *call) {
  static _Atomic(void *) cache;
  int (*get_level)(void) = binding_sibling(call->real, &cache, "omp_get_level");
  return get_level && !get_level();
}

// With a device, libgomp finds the region's code by the address of its function, so that must stay.
struct construct_writes *tasks_defer(const struct construct *construct) {
  struct call *call = construct->call;
  if (construct->device >= MOST_ADDRESSED_DEVICES || !offload_runs_in_host_memory(call) ||
      !is_outside_parallel(call)) {
    tasks_note_unfollowed();
    return NULL;
  }
  if (!construct_writes_is_sampled_run(call)) return NULL;
  for (size_t index = 0; index < MOST_PENDING; index++) {
    struct task *task = &tasks[index];
    if (atomic_exchange(&task->is_taken, true)) continue;
    task->call = (struct call){.api = call->api, .real = call->real};
    task->device = construct->device;
    task->operation = enqueue(construct, 0);
    task->function = (void (*)(void *))call_argument(call, FUNCTION_ARGUMENT);
    task->writes.count = 0;
    pending_count++;
    *call_argument_slot(call, FUNCTION_ARGUMENT) = (uintptr_t)runners[index];
    return &task->writes;
  }
  return NULL;
}
