#include "inject/kernels/host/guards.h"

#include "inject/kernels/host/faults.h"

#include <string.h>

enum { PATTERN = 0xA7 };

struct guard {
  const struct allocation *holder; // in whose padding it lies
  uint64_t start;
};

static struct guard guard_after(const struct allocation *holder) {
  return (struct guard){holder, allocation_range(holder).end};
}

static struct guard guard_before_next(const struct allocation *holder) {
  return (struct guard){holder, allocation_padded_range(holder).end - GUARD_BYTES};
}

static void fill(struct guard guard, uint64_t stream) {
  if (guard.holder->kind == ALLOCATION_PINNED)
    memset((void *)guard.start, PATTERN, GUARD_BYTES);
  else
    DRIVER(cuMemsetD8Async, guard.start, PATTERN, GUARD_BYTES, stream);
}

void guards_fill(const struct allocation *allocation, uint64_t stream) {
  fill(guard_after(allocation), stream);
  fill(guard_before_next(allocation), stream);
}

static bool read_guard(struct guard guard, unsigned char bytes[GUARD_BYTES]) {
  if (guard.holder->kind == ALLOCATION_PINNED) {
    memcpy(bytes, (void *)guard.start, GUARD_BYTES);
    return true;
  }
  const struct shadow *shadow = &guard.holder->context->shadow;
  if (DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(bytes), guard.start, GUARD_BYTES, shadow->stream))
    return false;
  return !shadow_wait(shadow);
}

// All that lies between the first and the last changed byte is reported as one write.
static void verify(const struct allocation *guarded, struct guard guard) {
  unsigned char bytes[GUARD_BYTES];
  if (!read_guard(guard, bytes)) return;
  size_t first = 0;
  size_t end = GUARD_BYTES;
  while (first < end && bytes[first] == PATTERN) first++;
  while (first < end && bytes[end - 1] == PATTERN) end--;
  if (first == end) return;

  struct kernel_fault fault = {
      .kind = FAULT_GUARD_BROKEN,
      .flags = FAULT_WRITES,
      .bytes = end - first,
      .offset = guard.start + first - guarded->start,
  };
  faults_report_for_allocation(guarded, fault, guarded->last_unchecked_launch);
  fill(guard, guarded->context->shadow.stream);
  shadow_wait(&guarded->context->shadow);
}

void guards_verify(struct allocation *allocation) {
  const struct context *context = allocation->context;
  if (!allocation->bytes || allocation->guards_verified_at == context->unchecked_launches) return;
  allocation->guards_verified_at = context->unchecked_launches;
  verify(allocation, guard_after(allocation));

  // A stream-ordered allocation gets its guards in its own stream's order, which may not have come yet.
  const struct allocation *before = allocations_at(allocation->start - 1);
  if (before && before->context == context && before->kind != ALLOCATION_STREAM_ORDERED)
    verify(allocation, (struct guard){before, allocation->start - GUARD_BYTES});
}
