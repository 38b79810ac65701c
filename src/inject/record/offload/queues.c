#include "inject/record/offload/queues.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/order.h"
#include "inject/record/core/process.h"
#include "inject/record/offload/offload.h"

#include <pthread.h>

enum { MOST_QUEUES = 1024 };

struct queue {
  uint32_t device;
  int32_t async;
  uint32_t number;
};

// A queue is added under the lock, and can then be read without it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MOST_QUEUES];
static _Atomic size_t queue_count;

enum state { UNUSED, FOLLOWED, NOT_FOLLOWED };
static _Atomic enum state state;

static void give_up(const char *why) {
  if (atomic_exchange(&state, NOT_FOLLOWED) != NOT_FOLLOWED) order_note_doubt(why);
}

// Under --kernels, a GPU's queues are checked as the CUDA streams that they are, with their kernels'
// accesses.
bool queues_are_followed(struct call *call, int32_t queue) {
  if (call->api->runtime != RUNTIME_OPENACC) return false;
  enum state found = state;
  if (found == UNUSED && queue != QUEUE_SYNCHRONOUS) {
    bool is_left_to_cuda = (process_control()->options & RUN_KERNELS) && !offload_runs_in_host_memory(call);
    atomic_compare_exchange_strong(&state, &found,
                                   offload_is_libgomp(call) && !is_left_to_cuda ? FOLLOWED : NOT_FOLLOWED);
  }
  return state == FOLLOWED;
}

// The number of the thread's device's queue, or 0 if that has not been used.
static uint32_t find(int32_t async) {
  uint32_t device = offload_openacc_device();
  for (size_t i = 0; i < queue_count; i++)
    if (queues[i].async == async && queues[i].device == device) return queues[i].number;
  return 0;
}

// 0 if there is no room for the queue.
static uint32_t find_or_add(int32_t async) {
  uint32_t number = find(async);
  if (number) return number;
  uint32_t device = offload_openacc_device();
  pthread_mutex_lock(&lock);
  number = find(async);
  if (!number && queue_count < MOST_QUEUES && device < MOST_ADDRESSED_DEVICES) {
    number = order_add_stream((struct stream_description){
        .kind = STREAM_OPENACC_QUEUE, .handle = (uint64_t)(int64_t)async, .context = device});
    queues[queue_count] = (struct queue){device, async, number};
    queue_count++;
  }
  pthread_mutex_unlock(&lock);
  if (!number) give_up("the program uses more async queues than gputally keeps track of");
  return number;
}

void queues_add_accesses(uint64_t operation, uint32_t device, const struct queued_access *accesses,
                         size_t count) {
  for (size_t i = 0; i < count; i++)
    order_add_access(
        &(struct access_description){.operation = operation,
                                     .mode = accesses[i].mode,
                                     .start = access_address_on_device(device, accesses[i].start),
                                     .row_bytes = accesses[i].bytes,
                                     .rows = 1,
                                     .layers = 1});
}

void queues_add_work(struct call *call, int32_t queue, const struct queued_access *accesses, size_t count) {
  uint32_t number = queues_are_followed(call, queue) && count ? find_or_add(queue) : 0;
  if (!number) return;
  uint64_t operation = order_enqueue(call, number, OPERATION_CONSTRUCT, ENQUEUE_HAS_NO_EVENTS);
  queues_add_accesses(operation, offload_openacc_device(), accesses, count);
  if (queue == QUEUE_SYNCHRONOUS) order_host_wait(call, SYNC_OPERATION, operation);
}

void queues_add_copy(struct call *call) {
  struct queued_access sides[2];
  size_t count = 0;
  uint64_t bytes = CALL_OPERAND(call, bytes);
  if (CALL_OPERAND(call, to))
    sides[count++] = (struct queued_access){CALL_OPERAND(call, to), bytes, ACCESS_WRITES};
  if (CALL_OPERAND(call, from))
    sides[count++] = (struct queued_access){CALL_OPERAND(call, from), bytes, ACCESS_READS};
  queues_add_work(call, queues_of_routine(call), sides, count);
}

// ---- Waits

// `waiter` is a queue, or QUEUE_SYNCHRONOUS for the host.
static void record_wait(struct call *call, int32_t waiter, enum sync_kind kind, uint64_t object) {
  if (waiter == QUEUE_SYNCHRONOUS) {
    order_host_wait(call, kind, object);
    return;
  }
  uint32_t number = find_or_add(waiter);
  if (number) order_stream_wait(call, number, kind, object);
}

static void wait_for_all(struct call *call, int32_t waiter) {
  if (state == FOLLOWED) record_wait(call, waiter, SYNC_DEVICE, offload_openacc_device());
}

static void wait_for_one(struct call *call, int32_t waiter, int32_t awaited) {
  uint32_t number = state == FOLLOWED ? find(awaited) : 0;
  if (number) record_wait(call, waiter, SYNC_STREAM, number);
}

// GCC passes a `wait` without arguments as one for the default queue, and libgomp then waits for all.
void queues_wait_for_list(struct call *call, int32_t queue, size_t first, size_t count) {
  for (size_t i = first; i < first + count; i++) {
    int32_t awaited = (int32_t)call_argument(call, i);
    if (awaited == QUEUE_DEFAULT)
      wait_for_all(call, queue);
    else
      wait_for_one(call, queue, awaited);
  }
}

// Its arguments are the queue that waits, a count, and that many queues. With none it waits for all.
uint64_t on_gomp_wait(struct call *call) {
  size_t first = call->words;
  size_t count = (uint32_t)CALL_OPERAND(call, count);
  call->words += count;
  uint64_t result = call_real(call);
  if (count)
    queues_wait_for_list(call, queues_of_routine(call), first, count);
  else
    wait_for_all(call, queues_of_routine(call));
  return result;
}

uint64_t on_queue_wait(struct call *call) {
  uint64_t result = call_real(call);
  if (api_has(call->api, CALL_ONLY_ASKS) && !(uint32_t)result) return result;
  if (CALL_HAS_OPERAND(call, handle))
    wait_for_one(call, queues_of_routine(call), (int32_t)CALL_OPERAND(call, handle));
  else
    wait_for_all(call, queues_of_routine(call));
  return result;
}

uint64_t on_queue_alias(struct call *call) {
  give_up("the program uses an async queue under another name, or as a CUDA stream");
  return call_real(call);
}
