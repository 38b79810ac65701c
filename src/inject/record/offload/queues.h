// OpenACC's async queues, as streams in the records of order. For any thread.
//
// Nothing is recorded until a directive uses a queue. Directives without `async` then go to a queue of their
// own, for which the host waits at once. Only libgomp's are followed, since other runtimes' waits are not
// seen.
#pragma once

#include "inject/record/core/call.h"

enum { QUEUE_DEFAULT = -1, QUEUE_SYNCHRONOUS = -2 }; // acc_async_noval and acc_async_sync

// The queue of a routine: its `stream` operand, if it has one.
static inline int32_t queues_of_routine(const struct call *call) {
  return CALL_HAS_OPERAND(call, stream) ? (int32_t)CALL_OPERAND(call, stream) : QUEUE_SYNCHRONOUS;
}

// Whether work that the call puts into this queue is to be recorded. It may start the runtime.
bool queues_are_followed(struct call *call, int32_t queue);

// Records a `wait` clause, whose queues are the `count` arguments from `first`.
void queues_wait_for_list(struct call *call, int32_t queue, size_t first, size_t count);

// Bytes on the device. Mapped data goes by its address on the host.
struct queued_access {
  uint64_t start, bytes;
  unsigned mode; // access_mode flags
};

void queues_add_accesses(uint64_t operation, uint32_t device, const struct queued_access *accesses,
                         size_t count);

// Records one operation in the queue of the thread's device, if queues are followed.
void queues_add_work(struct call *call, int32_t queue, const struct queued_access *accesses, size_t count);
// The same for acc_memcpy_to_device and its kin.
void queues_add_copy(struct call *call);
