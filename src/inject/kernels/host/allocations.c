#include "inject/kernels/host/allocations.h"

#include "base/invariant.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>

// An access that is further than this from every allocation is not taken to mean any.
enum { NEAR_BYTES = 64 << 20 };

// An allocation that was partly used is reported only if this much, and half of it, was not.
enum { LEAST_UNUSED_BYTES = 4096 };

struct rangemap allocations;
bool allocations_start_written;

bool allocation_is_seen_by_host(const struct allocation *allocation) {
  return allocation->kind == ALLOCATION_MANAGED || allocation->kind == ALLOCATION_PINNED;
}

void allocation_paint(const struct allocation *allocation, uint64_t stream, struct range range,
                      uint32_t clear, uint32_t set) {
  const struct shadow *shadow = &allocation->context->shadow;
  struct range shared = pages_inside(allocation_range(allocation));
  if (allocation->shares_shadow && !range_is_empty(shared)) {
    struct range before = {range.start, shared.start};
    shadow_paint(shadow, stream, rows_of_range(before), clear, set);
    range.start = shared.end;
  }
  shadow_paint(shadow, stream, rows_of_range(range), clear, set);
}

static bool try_to_hold_pages(const struct allocation *allocation, bool shares) {
  return pages_hold(&allocation->context->shadow.pages, allocation_padded_range(allocation),
                    allocation_range(allocation), shares);
}

// Gets the allocation's pages their shadows. If device memory is short, the quarantine goes first, and then
// the record of what has been written.
static bool hold_pages(struct allocation *allocation) {
  bool wants_own_shadow = !allocation->shares_shadow;
  if (wants_own_shadow) {
    if (try_to_hold_pages(allocation, false)) return true;
    if (quarantine_empty(allocation->context) && try_to_hold_pages(allocation, false)) return true;
  }
  if (!try_to_hold_pages(allocation, true)) {
    report_unchecked(GAP_IN_KERNELS, "accesses to some blocks", "there was no room for their shadow");
    return false;
  }
  if (wants_own_shadow)
    report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory in some blocks", "device memory ran short");
  allocation->shares_shadow = true;
  return true;
}

static void paint_new(const struct allocation *allocation) {
  const struct shadow *shadow = &allocation->context->shadow;
  struct range range = allocation_range(allocation);
  if (allocation->shares_shadow)
    allocation_paint(allocation, shadow->stream, range, 0, USABLE_BITS | WRITTEN_BITS);
  else
    allocation_paint(allocation, shadow->stream, range, WRITTEN_BITS, USABLE_BITS);
  struct range padding = {range.end, allocation_padded_range(allocation).end};
  shadow_paint(shadow, shadow->stream, rows_of_range(padding), USABLE_BITS, 0);
}

struct allocation *allocations_add(struct allocation wanted, uint64_t stream) {
  ASSERT_OR_RETURN(wanted.padded_bytes >= wanted.bytes + LEAST_PADDING, NULL);
  struct context *context = wanted.context;
  struct allocation *allocation = NEW(struct allocation);
  *allocation = wanted;
  // The host's writes are not seen, so memory that it can reach counts as written.
  allocation->shares_shadow = allocations_start_written || allocation_is_seen_by_host(allocation);
  allocation->guards_verified_at = context->unchecked_launches;
  if (!hold_pages(allocation)) {
    free(allocation);
    return NULL;
  }
  paint_new(allocation);
  guards_fill(allocation, stream ? stream : context->shadow.stream);
  if (!allocation->shares_shadow && allocation->bytes)
    rangemap_put(&context->unwritten, allocation->start, allocation);
  windows_open_allocation(allocation, context->shadow.stream);
  shadow_wait(&context->shadow);
  rangemap_put(&allocations, allocation->start, allocation);
  return allocation;
}

struct allocation *allocations_at(uint64_t address) {
  struct allocation *allocation = rangemap_at_or_below(&allocations, address).value;
  if (!allocation || address >= allocation_padded_range(allocation).end) return NULL;
  return allocation;
}

struct allocation *allocations_live_at(uint64_t address) {
  struct allocation *allocation = allocations_at(address);
  if (!allocation || allocation->is_freed || address >= allocation_range(allocation).end) return NULL;
  return allocation;
}

struct allocation *allocations_after(uint64_t address) {
  struct allocation *next = rangemap_at_or_above(&allocations, address + 1).value;
  if (next && !next->bytes) return rangemap_at_or_above(&allocations, next->start + 1).value;
  return next;
}

struct allocation *allocations_near(uint64_t address) {
  struct allocation *below = rangemap_at_or_below(&allocations, address).value;
  if (below && address < allocation_range(below).end) return below;
  struct allocation *above = allocations_after(address);

  uint64_t distance_below = UINT64_MAX;
  uint64_t distance_above = UINT64_MAX;
  if (below && below->bytes) distance_below = address - allocation_range(below).end;
  if (above) distance_above = above->start - address;
  if (least_of(distance_below, distance_above) > NEAR_BYTES) return NULL;
  return distance_below < distance_above ? below : above;
}

// The shadow records writes but not reads. A read of unwritten memory is a fault of its own, so memory that
// was never written counts as unused.
static void judge_use(struct allocation *allocation) {
  if (allocation->is_use_judged || allocation->marked_in_stream) return;
  if (!allocation_may_be_unwritten(allocation)) return;
  allocation->is_use_judged = true;
  uint64_t unused = shadow_count_unwritten(&allocation->context->shadow, allocation_range(allocation));
  bool is_mostly_unused = unused >= LEAST_UNUSED_BYTES && unused >= allocation->bytes / 2;
  if (unused != allocation->bytes && !is_mostly_unused) return;
  struct kernel_fault fault = {.kind = FAULT_UNUSED, .bytes = unused};
  faults_report_for_allocation(allocation, fault, 0);
}

void allocation_judge(struct allocation *allocation) {
  if (allocation->context->is_dead) return;
  guards_verify(allocation);
  judge_use(allocation);
}

// Its bytes may be anyone's from now on, so they become usable and written.
void allocations_remove(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct range padded = allocation_padded_range(allocation);
  windows_close_allocation(allocation, context->shadow.stream);
  suballocations_forget_within(allocation_range(allocation));
  allocation_paint(allocation, context->shadow.stream, padded, 0, USABLE_BITS | WRITTEN_BITS);
  pages_release(&context->shadow.pages, padded);
  shadow_wait(&context->shadow);
  rangemap_remove(&context->unwritten, allocation->start);
  rangemap_remove(&allocations, allocation->start);
}

void allocation_free_in_driver(const struct allocation *allocation) {
  switch (allocation->kind) {
  case ALLOCATION_PINNED: DRIVER_WAITING(cuMemFreeHost, allocation->start); break;
  case ALLOCATION_STREAM_ORDERED:
    DRIVER(cuMemFreeAsync, allocation->start, allocation->context->shadow.stream);
    break;
  case ALLOCATION_DEVICE:
  case ALLOCATION_MANAGED: DRIVER_WAITING(cuMemFree_v2, allocation->start); break;
  }
}

// Its spacer stays, as freeing that would wait for the device. The next allocation at this address can use
// it.
void allocations_forget(struct allocation *allocation) {
  context_enter(allocation->context);
  allocations_remove(allocation);
  context_leave(allocation->context);
  free(allocation);
}

void allocations_drop(struct allocation *allocation) {
  suballocations_forget_within(allocation_range(allocation));
  free(rangemap_remove(&allocations, allocation->start));
}
