#include "inject/kernels/host/memory_pressure.h"

#include "inject/kernels/host/neighbours.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/waits.h"

// The driver frees memory only once all kernels have ended, and one of them may be waiting for the host.
enum { MOST_WAIT_MS = 60000 };

uint64_t memory_pressure_reclaimable(const struct context *context) {
  return context->shadow.pages.chunk_bytes + context->quarantine.device_bytes;
}

// The padding of later allocations takes the rest of its budget, but never more than they take themselves.
uint64_t memory_pressure_obtainable(const struct context *context, uint64_t free_bytes) {
  uint64_t available = free_bytes + memory_pressure_reclaimable(context);
  return available - least_of(padding_unspent(context), available / 2);
}

// The allocation's bounds are still checked afterwards, but all its bytes count as written.
static void give_up_initialisation(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct range range = allocation_range(allocation);
  if (allocation->shares_shadow || allocation->is_freed || range_is_empty(pages_inside(range))) return;
  if (allocation_may_be_unwritten(allocation)) allocations_report_loss(context, LOSS_OF_INITIALISATION);
  allocation->shares_shadow = true;
  pages_share(&context->shadow.pages, range, context->shadow.pages.ones);
  allocation_fill(allocation, IN_OWN_STREAM, range, FILL_WRITTEN);
  rangemap_remove(&context->unwritten, allocation->start);
}

// The context's work must be done.
static bool give_up_something(struct context *context) {
  struct pages *pages = &context->shadow.pages;
  bool has_emptied_quarantine = quarantine_empty(context, true);
  if (has_emptied_quarantine) allocations_report_loss(context, LOSS_OF_QUARANTINE);
  if (pages_trim(pages) || has_emptied_quarantine) return true;

  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context == context) give_up_initialisation(allocation);
  }
  if (pages_trim(pages)) return true;

  if (pages_share_all(pages)) allocations_report_loss(context, LOSS_OF_SHADOW);
  return pages_trim(pages);
}

// Some freed allocations can be given back while kernels run.
static bool give_up_without_waiting(struct context *context) {
  if (!quarantine_empty(context, false)) return false;
  allocations_report_loss(context, LOSS_OF_QUARANTINE);
  shadow_wait(&context->shadow); // a pool gives its memory back to the device at a wait
  return true;
}

enum relief memory_pressure_give_up(struct context *context, unsigned limit_ms) {
  if (give_up_without_waiting(context)) return HAS_FREED;
  // Nothing may wait for the whole device during a capture.
  if (streams_captures_under_way) {
    if (!context_is_idle(context)) return NOTHING_TO_FREE;
  } else {
    uint64_t serial = context->serial;
    uint32_t result = waits_drain(context, limit_ms);
    context = contexts_find_serial(serial);
    if (result == CUDA_ERROR_NOT_READY) return IS_BUSY;
    if (result || !context) return NOTHING_TO_FREE;
  }
  return give_up_something(context) ? HAS_FREED : NOTHING_TO_FREE;
}

// How much of the request the device would lack even if this context gave up everything.
static uint64_t missing_bytes(const struct context *context, uint64_t wanted_bytes) {
  uint64_t free_bytes, total_bytes;
  if (DRIVER(cuMemGetInfo_v2, WORD(&free_bytes), WORD(&total_bytes))) return UINT64_MAX;
  return wanted_bytes - least_of(wanted_bytes, free_bytes + memory_pressure_reclaimable(context));
}

// Nothing is given up for a request that would fail without the checker too.
bool memory_pressure_relieve(uint64_t wanted_bytes) {
  struct context *context = contexts_find_current();
  if (!context) return neighbours_ask_for_memory(NULL, 0);
  if (give_up_without_waiting(context)) return true;
  uint64_t missing = missing_bytes(context, wanted_bytes);
  bool holds_memory = context->quarantine.count || context->shadow.pages.chunk_bytes;
  if (missing || !holds_memory) return neighbours_ask_for_memory(context, missing);

  uint64_t serial = context->serial;
  enum relief relief = memory_pressure_give_up(context, MOST_WAIT_MS);
  if (relief == HAS_FREED) return true;
  if (relief == IS_BUSY)
    report_unchecked(GAP_IN_KERNELS, "what follows an allocation that failed",
                     "the checker could not give its memory back, as a kernel ran on for a minute");
  return neighbours_ask_for_memory(contexts_find_serial(serial), 0);
}
