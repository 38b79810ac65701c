#include "inject/kernels/host/allocations.h"

#include "base/invariant.h"
#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/spills.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>

// An access that is further than this from every allocation is not taken to mean any.
enum { NEAR_BYTES = 64 << 20 };

// An allocation that was partly used is reported only if this much, and half of it, was not.
enum { LEAST_UNUSED_BYTES = 4096 };

// While a kernel may be running, the shadow has to be read by the host, which is slow. Above the first size a
// sample is read first, and above the second nothing is.
enum { MOST_BYTES_READ_WHOLE = 1 << 20, MOST_BYTES_SAMPLED = 16 << 20, SAMPLE_BYTES = 64 << 10 };

struct rangemap allocations;
bool allocations_start_written;
bool allocations_mapped_are_exported;

bool allocation_is_seen_by_host(const struct allocation *allocation) {
  return allocation->kind == ALLOCATION_MANAGED || allocation->kind == ALLOCATION_PINNED ||
         allocation->is_in_hosts_pool;
}

void allocations_report_loss(struct context *context, enum loss loss) {
  static const struct {
    const char *what, *why;
  } rows[] = {
      [LOSS_OF_QUARANTINE] = {"late accesses to some freed blocks", "device memory ran short"},
      [LOSS_OF_INITIALISATION] = {"reads of unwritten memory in some blocks", "device memory ran short"},
      [LOSS_OF_PADDING] = {"overruns of some blocks by unchecked kernels or untraced pointers",
                           "there was no room for their padding"},
      [LOSS_OF_SHADOW] = {"all but the bounds of traced pointers, in some blocks",
                          "there was no room for their shadow"},
      [LOSS_OF_SEARCHES] = {"unwritten bytes in some copies to the host",
                            "more than 1,024 were made with no wait for the device"},
      [LOSS_OF_EXPORTED_TENSORS] = {"reads of unwritten memory in some tensors",
                                    "their memory may be shared with another process or a network card"},
      [LOSS_OF_GAPS] = {"overruns of some tensors into the next", "there was no room for their gaps"},
      [LOSS_OF_TENSORS_BESIDE_GRAPHS] =
          {"the bounds, lifetime and unwritten bytes of some tensors",
           "they were made outside a capture, in a stream that has been captured"},
      [LOSS_OF_TENSORS_ELSEWHERE] =
          {"all but the bounds of traced pointers, in some tensors",
           "their pool's memory is managed, stream-ordered or part of another pool"},
      [LOSS_OF_TIME] = {"some reads of unwritten memory, and accesses to some blocks",
                        "the checker's stream was held up by the program's for two seconds"},
      [LOSS_BY_SPILL] =
          {"reads of unwritten memory in the blocks that did not fit beside the checker's memory",
           "they lie partly in the host's memory, which is slower, and cannot be shared by "
           "cudaIpcGetMemHandle"},
  };
  if (context->reported_losses & 1u << loss) return;
  context->reported_losses |= 1u << loss;
  report_unchecked(GAP_IN_KERNELS, rows[loss].what, rows[loss].why);
}

// The last byte of an allocation's shadow may describe some of its padding too.
void allocation_fill(const struct allocation *allocation, uint64_t stream, struct range range,
                     enum fill_value value) {
  const struct shadow *shadow = &allocation->context->shadow;
  uint64_t end = allocation_range(allocation).end;
  struct range tail = {round_down(end, BYTES_OF_A_SHADOW_BYTE), end};
  shadow_fill(shadow, stream, (struct range){range.start, least_of(range.end, tail.start)}, value);
  if (range.end <= tail.start) return;
  unsigned usable_bits = (1u << range_bytes(tail)) - 1;
  shadow_fill(shadow, stream, tail, value & (usable_bits | usable_bits << BYTES_OF_A_SHADOW_BYTE));
}

static bool try_to_hold_pages(const struct allocation *allocation, enum sharing sharing) {
  return pages_hold(&allocation->context->shadow.pages, allocation_padded_range(allocation),
                    allocation_range(allocation), sharing);
}

// Gets the allocation's pages their shadows. If device memory is short, the quarantine goes first, then the
// record of what has been written, and then the record of where its padding lies.
static bool hold_pages(struct allocation *allocation) {
  struct context *context = allocation->context;
  if (!allocation->shares_shadow) {
    if (try_to_hold_pages(allocation, SHARE_NO_PAGES)) return true;
    if (quarantine_empty(context, false)) {
      allocations_report_loss(context, LOSS_OF_QUARANTINE);
      if (try_to_hold_pages(allocation, SHARE_NO_PAGES)) return true;
    }
    allocations_report_loss(context, LOSS_OF_INITIALISATION);
    allocation->shares_shadow = true;
  }
  if (try_to_hold_pages(allocation, SHARE_INSIDE_PAGES)) return true;
  if (try_to_hold_pages(allocation, SHARE_ALL_PAGES)) {
    allocations_report_loss(context, LOSS_OF_SHADOW);
    return true;
  }
  report_unchecked(GAP_IN_KERNELS, "accesses to some blocks", "their place in the shadow's table was taken");
  return false;
}

// A segment gets its state with its first tensor, in that one's stream.
static bool starts_written(const struct allocation *allocation) {
  return allocation->shares_shadow || allocation->pool;
}

static void fill_new(const struct allocation *allocation) {
  struct range range = allocation_range(allocation);
  allocation_fill(allocation, IN_OWN_STREAM, range,
                  starts_written(allocation) ? FILL_WRITTEN : FILL_UNWRITTEN);
  struct range padding = {round_up(range.end, BYTES_OF_A_SHADOW_BYTE),
                          allocation_padded_range(allocation).end};
  shadow_fill(&allocation->context->shadow, IN_OWN_STREAM, padding, FILL_UNUSABLE);
}

// It stays the same for as long as nothing can have been written.
static uint64_t count_of_writers(const struct context *context) {
  return context->epoch.launches_begun + context->mark_count;
}

struct allocation *allocations_add(struct allocation wanted, uint64_t stream) {
  ASSERT_OR_RETURN(wanted.padded_bytes == wanted.bytes || wanted.padded_bytes >= wanted.bytes + LEAST_PADDING,
                   NULL);
  struct context *context = wanted.context;
  struct allocation *allocation = NEW(struct allocation);
  *allocation = wanted;
  // The host's writes are not seen, so memory that it can reach counts as written.
  if (allocations_start_written || allocation_is_seen_by_host(allocation)) allocation->shares_shadow = true;
  allocation->guards_verified_at = context->unchecked_launches;
  allocation->made_at = context_is_idle(context) ? count_of_writers(context) : UINT64_MAX;
  if (!hold_pages(allocation)) {
    free(allocation);
    return NULL;
  }
  fill_new(allocation);
  pages_publish(&context->shadow.pages, allocation_padded_range(allocation));
  if (allocation->kind != ALLOCATION_IN_GRAPH) guards_add(allocation, stream); // it has no memory yet
  if (!starts_written(allocation) && allocation->bytes)
    rangemap_put(&context->unwritten, allocation->start, allocation);
  windows_open_allocation(allocation);
  stored_pointers_note_block(allocation_range(allocation));
  padding_charge(allocation);
  shadow_commit(&context->shadow);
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
static uint64_t count_unused(const struct allocation *allocation) {
  struct shadow *shadow = &allocation->context->shadow;
  if (allocation->made_at == count_of_writers(allocation->context)) return allocation->bytes;
  // One unused stretch of half its size would include the middle.
  if (!shadow_may_launch(shadow) && allocation->bytes > MOST_BYTES_READ_WHOLE) {
    if (allocation->bytes > MOST_BYTES_SAMPLED) return 0;
    uint64_t middle = allocation->start + round_down(allocation->bytes / 2, BYTES_OF_A_SHADOW_BYTE);
    if (!shadow_count_unwritten(shadow, (struct range){middle - SAMPLE_BYTES, middle + SAMPLE_BYTES}))
      return 0;
  }
  return shadow_count_unwritten(shadow, allocation_range(allocation));
}

static void judge_use(struct allocation *allocation) {
  if (allocation->is_use_judged || allocation->marked_in_stream || allocation->chore_count) return;
  if (!allocation_may_be_unwritten(allocation) || allocation->context->shadow.transfers->was_late) return;
  allocation->is_use_judged = true;
  uint64_t unused = count_unused(allocation);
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

// Its bytes may be anyone's from now on, so they become usable and written. The pages that it had to itself
// leave the table.
void allocations_remove(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct shadow *shadow = &context->shadow;
  struct range padded = allocation_padded_range(allocation);
  struct range inside = pages_inside(padded);
  backlog_forget(allocation);
  windows_close_allocation(allocation, IN_OWN_STREAM);
  suballocations_forget_within(allocation_range(allocation));
  if (allocation->pool) tensors_forget_within(context, allocation_range(allocation));
  shadow_fill(shadow, IN_OWN_STREAM, (struct range){padded.start, inside.start}, FILL_WRITTEN);
  shadow_fill(shadow, IN_OWN_STREAM, (struct range){inside.end, padded.end}, FILL_WRITTEN);
  pages_release(&shadow->pages, padded);
  shadow_commit(shadow);
  padding_refund(allocation);
  rangemap_remove(&context->unguarded, allocation->start);
  rangemap_remove(&context->unwritten, allocation->start);
  rangemap_remove(&allocations, allocation->start);
}

void allocation_free_in_driver(const struct allocation *allocation) {
  if (spills_release(allocation->start)) return;
  switch (allocation->kind) {
  case ALLOCATION_PINNED: DRIVER_WAITING(cuMemFreeHost, allocation->start); break;
  case ALLOCATION_STREAM_ORDERED:
    DRIVER(cuMemFreeAsync, allocation->start, allocation->context->shadow.transfers->stream);
    break;
  case ALLOCATION_DEVICE:
  case ALLOCATION_MANAGED: DRIVER_WAITING(cuMemFree_v2, allocation->start); break;
  case ALLOCATION_IN_GRAPH:
  case ALLOCATION_RESERVED: break;
  }
}

// Its spacer stays, as freeing that would wait for the device. The next allocation at this address can use
// it.
void allocations_forget(struct allocation *allocation) {
  context_enter(allocation->context);
  allocations_remove(allocation);
  context_commit_and_leave(allocation->context);
  free(allocation);
}

void allocations_drop(struct allocation *allocation) {
  suballocations_forget_within(allocation_range(allocation));
  free(rangemap_remove(&allocations, allocation->start));
}
