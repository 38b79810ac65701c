#include "inject/kernels/host/guards.h"

#include "inject/kernels/host/faults.h"

#include <string.h>

struct guard {
  const struct allocation *holder; // in whose padding it lies
  struct range range;
};

static struct guard guard_after(const struct allocation *holder) {
  uint64_t start = allocation_range(holder).end;
  return (struct guard){holder, {start, start + GUARD_BYTES}};
}

static struct guard guard_before_next(const struct allocation *holder) {
  uint64_t end = allocation_padded_range(holder).end;
  uint64_t start = end - GUARD_BYTES + (holder->has_size_note ? SIZE_NOTE_BYTES : 0);
  return (struct guard){holder, {start, end}};
}

static bool fill(struct guard guard, uint64_t stream) {
  struct transfers *transfers = guard.holder->context->shadow.transfers;
  if (guard.holder->kind == ALLOCATION_PINNED)
    memset((void *)guard.range.start, FILL_GUARD, range_bytes(guard.range));
  else if (stream == IN_OWN_STREAM)
    transfers_fill(transfers, guard.range, FILL_GUARD);
  else
    return !transfers_fill_in(transfers, stream, guard.range, FILL_GUARD);
  return true;
}

// A pool's memory may belong to an earlier allocation until the stream has come to this one. Its neighbour
// cannot know when that is, so it gets no guard from this one.
void guards_add(struct allocation *allocation, uint64_t stream) {
  if (!allocation_is_padded(allocation) || allocation->is_in_hosts_pool) return;
  if (stream)
    allocation->has_guards = fill(guard_after(allocation), stream);
  else
    rangemap_put(&allocation->context->unguarded, allocation->start, allocation);
}

// The driver copies to and from managed memory with a kernel.
static bool needs_launch_of_program(const struct allocation *allocation) {
  return allocation->kind == ALLOCATION_MANAGED && !shadow_may_launch(&allocation->context->shadow);
}

// It waits, since a fill that came after the allocation was given back would land in other memory. Managed
// memory goes back only once all streams are done.
void guards_fill_waiting(struct context *context, uint64_t stream) {
  enum { MANY_ALLOCATIONS = 64 };
  if (!context->unguarded.count) return;
  if (!shadow_keeps_up(&context->shadow, context->unguarded.count > MANY_ALLOCATIONS)) return;
  RANGEMAP_EACH (entry, &context->unguarded) {
    struct allocation *allocation = entry.value;
    uint64_t in_stream = needs_launch_of_program(allocation) ? stream : IN_OWN_STREAM;
    allocation->has_guards =
        fill(guard_after(allocation), in_stream) && fill(guard_before_next(allocation), in_stream);
    rangemap_remove(&context->unguarded, entry.key);
  }
  shadow_wait(&context->shadow);
}

static const uint8_t *read_guard(struct guard guard) {
  if (guard.holder->kind == ALLOCATION_PINNED) return (const uint8_t *)guard.range.start;
  if (needs_launch_of_program(guard.holder)) return NULL;
  return transfers_read(guard.holder->context->shadow.transfers, guard.range);
}

// All that lies between the first and the last changed byte is reported as one write.
static void verify(const struct allocation *guarded, struct guard guard) {
  const uint8_t *bytes = guard.holder->has_guards ? read_guard(guard) : NULL;
  if (!bytes) return;
  size_t first = 0;
  size_t end = range_bytes(guard.range);
  while (first < end && bytes[first] == FILL_GUARD) first++;
  while (first < end && bytes[end - 1] == FILL_GUARD) end--;
  if (first == end) return;

  struct kernel_fault fault = {
      .kind = FAULT_GUARD_BROKEN,
      .flags = FAULT_WRITES,
      .bytes = end - first,
      .offset = guard.range.start + first - guarded->start,
  };
  faults_report_for_allocation(guarded, fault, guarded->last_unchecked_launch);
  fill(guard, IN_OWN_STREAM);
  shadow_wait(&guarded->context->shadow);
}

void guards_verify(struct allocation *allocation) {
  const struct context *context = allocation->context;
  if (!allocation->bytes || allocation->guards_verified_at == context->unchecked_launches) return;
  allocation->guards_verified_at = context->unchecked_launches;
  verify(allocation, guard_after(allocation));

  const struct allocation *before = allocations_at(allocation->start - 1);
  if (!before || before->context != context || before->kind == ALLOCATION_STREAM_ORDERED) return;
  verify(allocation, guard_before_next(before));
}
