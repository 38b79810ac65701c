#include "inject/kernels/host/memory_pressure.h"

#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/streams.h"

// The allocation's bounds are still checked afterwards, but all its bytes count as written.
static void give_up_shadow(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct range range = allocation_range(allocation);
  if (allocation->shares_shadow || range_is_empty(pages_inside(range))) return;
  if (allocation_may_be_unwritten(allocation))
    report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory in some blocks", "device memory ran short");
  allocation->shares_shadow = true;
  pages_share(&context->shadow.pages, range, context->shadow.pages.ones);
  allocation_paint(allocation, context->shadow.stream, range, 0, WRITTEN_BITS);
  rangemap_remove(&context->unwritten, allocation->start);
}

static bool trim_shadow(struct context *context) {
  shadow_wait(&context->shadow);
  return pages_trim(&context->shadow.pages);
}

// A request that is larger than this would fail without the checker too.
static bool could_fit_without_shadow(const struct context *context, uint64_t wanted_bytes) {
  uint64_t free_bytes, total_bytes;
  if (DRIVER(cuMemGetInfo_v2, WORD(&free_bytes), WORD(&total_bytes))) return false;
  return wanted_bytes <= free_bytes + context->shadow.pages.chunk_bytes;
}

bool memory_pressure_relieve(uint64_t wanted_bytes) {
  struct context *context = contexts_find_current();
  if (!context || streams_captures_under_way) return false;

  bool has_emptied_quarantine = quarantine_empty(context);
  bool has_trimmed = trim_shadow(context);
  if (has_emptied_quarantine || has_trimmed) return true;

  if (!could_fit_without_shadow(context, wanted_bytes)) return false;
  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context == context) give_up_shadow(allocation);
  }
  return trim_shadow(context);
}
