#include "inject/kernels/host/guards.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/streams.h"

#include <string.h>

struct guard {
  const struct allocation *holder; // in whose padding it lies
  struct range range;
};

// A spacer's guard leaves out its first byte. It could otherwise touch the last guard of the allocation
// before it, and the driver refuses the one copy that would then fill both.
static struct guard guard_after(const struct allocation *holder) {
  uint64_t start = holder->start + greatest_of(holder->bytes, 1);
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
  allocation->guarded_in_stream = stream_identity(stream);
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

// From the guard's first changed byte to its last. It is empty if the guard is whole.
static struct range broken_part(struct guard guard) {
  const uint8_t *bytes = guard.holder->has_guards ? read_guard(guard) : NULL;
  if (!bytes) return (struct range){0};
  size_t first = 0;
  size_t end = range_bytes(guard.range);
  while (first < end && bytes[first] == FILL_GUARD) first++;
  while (first < end && bytes[end - 1] == FILL_GUARD) end--;
  return (struct range){guard.range.start + first, guard.range.start + end};
}

static bool is_broken(struct guard guard) { return !range_is_empty(broken_part(guard)); }

static void mend(struct guard guard) {
  fill(guard, IN_OWN_STREAM);
  shadow_wait(&guard.holder->context->shadow);
}

static void report(const struct allocation *guarded, struct range broken) {
  struct kernel_fault fault = {
      .kind = FAULT_GUARD_BROKEN,
      .flags = FAULT_WRITES,
      .bytes = range_bytes(broken),
      .offset = broken.start - guarded->start,
  };
  memcpy(fault.launches, guarded->suspects, sizeof fault.launches);
  faults_report_for_allocation(guarded, fault, guarded->suspects[0]);
}

static bool has_guard_before_next(const struct allocation *holder) {
  return holder->kind != ALLOCATION_STREAM_ORDERED;
}

// Whether a write has left the allocation at its end, and gone on through all its padding.
static bool runs_through_padding(const struct allocation *holder) {
  struct range broken = broken_part(guard_after(holder));
  if (range_is_empty(broken)) return false;
  if (!has_guard_before_next(holder)) return broken.end == guard_after(holder).range.end;
  return is_broken(guard_before_next(holder));
}

// The allocation that holds the address in its bytes or its padding, if it is of the same context.
static const struct allocation *neighbour_at(const struct allocation *allocation, uint64_t address) {
  const struct allocation *neighbour = allocations_at(address);
  return neighbour && neighbour->context == allocation->context ? neighbour : NULL;
}

// An overrun may pass through later allocations and break their guards too. It is one fault, of the
// allocation where it began.
static void verify_end(const struct allocation *allocation) {
  const struct allocation *origin = allocation;
  for (;;) {
    const struct allocation *before = neighbour_at(origin, origin->start - 1);
    if (!before || !before->bytes || !runs_through_padding(before)) break;
    // A pool's guard may still be waiting in its stream to be filled, so alone it proves nothing.
    if (before->kind == ALLOCATION_STREAM_ORDERED && !is_broken(guard_after(origin))) break;
    origin = before;
  }
  struct range broken = broken_part(guard_after(origin));
  if (range_is_empty(broken)) return;
  report(origin, broken);
  for (const struct allocation *passed = origin; passed;) {
    bool goes_on = runs_through_padding(passed);
    if (is_broken(guard_after(passed))) mend(guard_after(passed));
    if (!goes_on) return;
    if (has_guard_before_next(passed)) mend(guard_before_next(passed));
    passed = neighbour_at(passed, allocation_padded_range(passed).end);
  }
}

static void verify_start(const struct allocation *allocation) {
  const struct allocation *before = neighbour_at(allocation, allocation->start - 1);
  if (!before || !has_guard_before_next(before)) return;
  struct range broken = broken_part(guard_before_next(before));
  if (range_is_empty(broken)) return;
  report(allocation, broken);
  mend(guard_before_next(before));
}

void guards_suspect(struct allocation *allocation, uint64_t launch) {
  for (size_t i = 0; i < COUNT_OF(allocation->suspects); i++) {
    if (allocation->suspects[i] && allocation->suspects[i] != launch) continue;
    allocation->suspects[i] = launch;
    return;
  }
}

// A kernel in a graph may run again without being seen.
static void clear_suspects(struct allocation *allocation) {
  for (size_t i = 0; i < COUNT_OF(allocation->suspects); i++) {
    const struct call_site *launch = call_sites_numbered(allocation->suspects[i]);
    allocation->suspects[i] = 0;
    if (launch && launch->is_in_graph) guards_suspect(allocation, launch->number);
  }
}

// A wait for the one stream that had kernels ends the epoch, while another may not have come to the
// allocation. It has come there before any launch that is given the allocation, and before the free.
static bool may_await_guard(const struct allocation *allocation) {
  uint64_t waited_for = allocation->context->epoch.only_stream;
  if (!allocation->guarded_in_stream || !waited_for || waited_for == allocation->guarded_in_stream)
    return false;
  if (allocation->suspects[0] || !allocation->freed_event) return false;
  return DRIVER(cuEventQuery, allocation->freed_event) == CUDA_ERROR_NOT_READY;
}

void guards_verify(struct allocation *allocation) {
  const struct context *context = allocation->context;
  if (!allocation->bytes || allocation->guards_verified_at == context->unchecked_launches) return;
  if (may_await_guard(allocation)) return;
  allocation->guards_verified_at = context->unchecked_launches;
  verify_end(allocation);
  verify_start(allocation);
  clear_suspects(allocation);
}

void guards_give_up(struct range written) {
  struct allocation *holder = allocations_at(written.start);
  if (!holder) holder = rangemap_at_or_above(&allocations, written.start).value;
  for (; holder && holder->start < written.end;
       holder = rangemap_at_or_above(&allocations, holder->start + 1).value) {
    if (written.end <= allocation_range(holder).end) break;
    holder->has_guards = false;
    rangemap_remove(&holder->context->unguarded, holder->start);
  }
}
