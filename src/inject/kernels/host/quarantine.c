#include "inject/kernels/host/quarantine.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 128 << 20, MOST_ALLOCATIONS = 4096, OVERFULL_FACTOR = 2 };

// A search for an allocation that can go back passes over this many that cannot.
enum { MOST_PASSED_OVER = 4 };

// The longest waits for a stream to come to a free. Each free is waited for once at most.
enum { WAIT_FOR_ROOM_MS = 50, WAIT_FOR_ARGUMENT_MS = 1000 };

void quarantine_free(struct quarantine *quarantine) { free(quarantine->pending.items); }

// Frees that have not reached the shadow yet

// All the work that could use the allocation is done.
static void forbid_now(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct pages *pages = &context->shadow.pages;
  allocation_judge(allocation);
  // Chores are left if another thread keeps the epoch open, and would find all its bytes unwritten.
  backlog_forget(allocation);
  windows_close_allocation(allocation, IN_OWN_STREAM);
  // Another thread's launch may have queued such chores already, so its bytes must go on counting as written.
  enum fill_value value = context_is_idle(context) ? FILL_UNUSABLE : FILL_FREED;
  // With its padding it touches its neighbours, so that their fills become one copy.
  shadow_fill(&context->shadow, IN_OWN_STREAM, allocation_padded_range(allocation), value);
  if (allocation->shares_shadow) pages_share(pages, allocation_range(allocation), pages->zeros);
  rangemap_remove(&context->unwritten, allocation->start);
}

// The event is moved behind this work, which must not land on the memory's next owner.
static void forbid_before_launch(struct allocation *allocation, uint64_t stream) {
  allocation->freed_in_stream = 0;
  windows_close_allocation(allocation, stream);
  shadow_forbid(&allocation->context->shadow, stream, allocation_range(allocation));
  if (allocation->freed_event) DRIVER(cuEventRecord, allocation->freed_event, stream);
}

static bool has_stream_come_to_free(const struct allocation *allocation) {
  return !allocation->freed_event || DRIVER(cuEventQuery, allocation->freed_event) != CUDA_ERROR_NOT_READY;
}

static void wait_once_for_free(struct allocation *allocation, unsigned limit_ms) {
  if (allocation->was_waited_for || !allocation->freed_event) return;
  allocation->was_waited_for = true;
  streams_wait_for_event(allocation->freed_event, limit_ms);
}

static void remove_pending(struct quarantine *quarantine, struct allocation *allocation) {
  allocation->freed_in_stream = 0;
  for (size_t i = 0; i < quarantine->pending.count; i++) {
    struct allocation **slot = &quarantine->pending.items[i];
    if (*slot != allocation) continue;
    quarantine->pending.count--;
    memmove(slot, slot + 1, (quarantine->pending.count - i) * sizeof(struct allocation *));
    return;
  }
}

void quarantine_before_launch(struct context *context, uint64_t stream) {
  struct quarantine *quarantine = &context->quarantine;
  uint64_t identity = stream_identity(stream);
  size_t kept = 0;
  for (size_t i = 0; i < quarantine->pending.count; i++) {
    struct allocation *allocation = quarantine->pending.items[i];
    bool is_due = allocation->freed_in_stream == identity ||
                  (kept < MOST_PASSED_OVER && has_stream_come_to_free(allocation));
    if (is_due)
      forbid_before_launch(allocation, stream);
    else
      quarantine->pending.items[kept++] = allocation;
  }
  quarantine->pending.count = kept;
}

// The allocation that holds the address, if its free has not reached the shadow yet.
static struct allocation *pending_at(const struct context *context, uint64_t address) {
  if (!context->quarantine.pending.count) return NULL;
  struct allocation *allocation = allocations_at(address);
  return allocation && allocation->context == context && allocation->freed_in_stream ? allocation : NULL;
}

// The kernel is most likely at fault, and may be queued behind the free by an event.
struct context *quarantine_await_free(struct context *context, uint64_t stream, uint64_t pointer) {
  double deadline = clock_seconds() + WAIT_FOR_ARGUMENT_MS / 1000.0;
  while (context) {
    struct allocation *allocation = pending_at(context, pointer);
    if (!allocation || allocation->was_waited_for) break;
    if (allocation->freed_in_stream == stream_identity(stream) || has_stream_come_to_free(allocation)) break;
    allocation->was_waited_for = clock_seconds() > deadline;
    context = waits_pause(context->serial);
  }
  return context;
}

void quarantine_note_argument(struct context *context, uint64_t stream, uint64_t pointer) {
  struct allocation *allocation = pending_at(context, pointer);
  if (!allocation || !has_stream_come_to_free(allocation)) return;
  remove_pending(&context->quarantine, allocation);
  forbid_before_launch(allocation, stream);
}

void quarantine_settle(struct context *context) {
  LIST_EACH (each, context->quarantine.pending) {
    (*each)->freed_in_stream = 0;
    forbid_now(*each);
  }
  context->quarantine.pending.count = 0;
}

// The queues

static enum freed_kind kind_in_quarantine(const struct allocation *allocation) {
  if (allocation->padded_bytes > MOST_BYTES) return FREED_TOO_LARGE;
  return allocation->kind == ALLOCATION_STREAM_ORDERED ? FREED_TO_POOL : FREED_TO_DEVICE;
}

static uint64_t device_bytes_of(const struct allocation *allocation) {
  return allocation_is_seen_by_host(allocation) ? 0 : allocation->padded_bytes;
}

static void enqueue(struct quarantine *quarantine, struct allocation *allocation) {
  struct freed_queue *queue = &quarantine->queues[kind_in_quarantine(allocation)];
  if (queue->oldest)
    queue->newest->next_in_quarantine = allocation;
  else
    queue->oldest = allocation;
  queue->newest = allocation;
  queue->bytes += allocation->padded_bytes;
  quarantine->device_bytes += device_bytes_of(allocation);
  quarantine->count++;
  allocation->number_in_quarantine = ++quarantine->last_number;
}

// `before` is the one that precedes it, or NULL.
static void dequeue(struct quarantine *quarantine, struct allocation *allocation, struct allocation *before) {
  struct freed_queue *queue = &quarantine->queues[kind_in_quarantine(allocation)];
  if (before)
    before->next_in_quarantine = allocation->next_in_quarantine;
  else
    queue->oldest = allocation->next_in_quarantine;
  if (queue->newest == allocation) queue->newest = before;
  queue->bytes -= allocation->padded_bytes;
  quarantine->device_bytes -= device_bytes_of(allocation);
  quarantine->count--;
  ASSERT((queue->bytes == 0) == (queue->oldest == NULL));
}

static void give_back(struct allocation *allocation) {
  allocations_remove(allocation);
  allocation_free_in_driver(allocation);
  if (allocation->spacer) give_back(allocation->spacer);
  free(allocation);
}

static void release(struct allocation *allocation) {
  struct context *context = allocation->context;
  if (allocation->freed_in_stream) remove_pending(&context->quarantine, allocation);
  // After a free in stream order, only now is its work known to be done.
  if (allocation->freed_event) {
    allocation_judge(allocation);
    DRIVER(cuEventDestroy_v2, allocation->freed_event);
  }
  faults_collect(context); // while the allocation can still be named
  give_back(allocation);
}

static bool are_all_contexts_idle(void) {
  LIST_EACH (context, contexts)
    if ((*context)->is_usable && !context_is_idle(*context)) return false;
  return true;
}

static bool would_free_wait(const struct allocation *allocation) {
  if (allocation->kind == ALLOCATION_STREAM_ORDERED) return false;
  if (streams_captures_under_way) return true;
  if (allocation_is_seen_by_host(allocation)) return !are_all_contexts_idle();
  return !context_is_idle(allocation->context);
}

// Releases the oldest of this kind that can go back. False if none was found.
static bool release_one(struct context *context, enum freed_kind kind, bool is_drained) {
  struct allocation *before = NULL;
  struct allocation *allocation = context->quarantine.queues[kind].oldest;
  if (!allocation || !shadow_keeps_up(&context->shadow, false)) return false;
  for (unsigned passed = 0; allocation && passed <= MOST_PASSED_OVER; passed++) {
    if ((is_drained || !would_free_wait(allocation)) && has_stream_come_to_free(allocation)) {
      dequeue(&context->quarantine, allocation, before);
      release(allocation);
      return true;
    }
    before = allocation;
    allocation = allocation->next_in_quarantine;
  }
  return false;
}

static bool release_oldest(struct context *context) {
  const struct allocation *to_device = context->quarantine.queues[FREED_TO_DEVICE].oldest;
  const struct allocation *to_pool = context->quarantine.queues[FREED_TO_POOL].oldest;
  if (to_device && to_pool && to_pool->number_in_quarantine < to_device->number_in_quarantine)
    return release_one(context, FREED_TO_POOL, false) || release_one(context, FREED_TO_DEVICE, false);
  return release_one(context, FREED_TO_DEVICE, false) || release_one(context, FREED_TO_POOL, false);
}

// Those that are too large by themselves are left out, so that they do not push all the others out.
static bool is_over_size(const struct quarantine *quarantine, uint64_t factor) {
  uint64_t bytes = quarantine->queues[FREED_TO_DEVICE].bytes + quarantine->queues[FREED_TO_POOL].bytes;
  return bytes > factor * MOST_BYTES || quarantine->count > factor * MOST_ALLOCATIONS;
}

bool quarantine_is_overfull(const struct context *context) {
  const struct quarantine *quarantine = &context->quarantine;
  return quarantine->queues[FREED_TOO_LARGE].oldest || is_over_size(quarantine, OVERFULL_FACTOR);
}

void quarantine_trim(struct context *context) {
  while (release_one(context, FREED_TOO_LARGE, false)) {
  }
  while (is_over_size(&context->quarantine, 1) && release_oldest(context)) {
  }
}

void quarantine_make_room(struct context *context) {
  if (!quarantine_is_overfull(context)) return;
  struct allocation *oldest = context->quarantine.queues[FREED_TOO_LARGE].oldest;
  if (!oldest) oldest = context->quarantine.queues[FREED_TO_POOL].oldest;
  if (oldest) wait_once_for_free(oldest, WAIT_FOR_ROOM_MS);
  quarantine_trim(context);
}

bool quarantine_empty(struct context *context, bool is_drained) {
  uint64_t count_before = context->quarantine.count;
  for (enum freed_kind kind = 0; kind < FREED_KIND_COUNT; kind++)
    while (release_one(context, kind, is_drained)) {
    }
  return context->quarantine.count < count_before;
}

void quarantine_add(struct allocation *allocation, uint64_t stream) {
  struct context *context = allocation->context;
  context_enter(context);
  allocation->is_freed = true;
  recovery_note_result(0); // the program's free has now taken effect
  padding_refund(allocation);
  if (allocation->pool) tensors_forget_within(context, allocation_range(allocation));
  if (stream && !DRIVER(cuEventCreate, WORD(&allocation->freed_event), ABI_EVENT_WITHOUT_TIMING))
    DRIVER(cuEventRecord, allocation->freed_event, stream);
  if (stream && !context_is_idle(context)) {
    allocation->freed_in_stream = stream_identity(stream);
    *LIST_ADD(context->quarantine.pending) = allocation;
  } else {
    forbid_now(allocation);
  }
  enqueue(&context->quarantine, allocation);
  quarantine_trim(context);
  context_commit_and_leave(context);
}
