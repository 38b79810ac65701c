#include "inject/kernels/host/memory_pressure.h"

#include "base/clock.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/neighbours.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/spills.h"
#include "inject/kernels/host/stacks.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/waits.h"

// The driver frees memory only once all kernels have ended, and one of them may be waiting for the host.
// A call that can be spilled need not wait that long, and the later ones beside the same kernels hardly at
// all.
enum { MOST_WAIT_MS = 60000, WAIT_BEFORE_SPILL_MS = 2000, BRIEF_WAIT_MS = 5 };

// A GPU is nearly full when less than the first fraction of it is free. To give up less than the second would
// not help anybody.
enum { NEARLY_FULL_FRACTION = 32, LEAST_HELP_FRACTION = 256 };

uint64_t memory_pressure_reclaimable(const struct context *context) {
  return context->shadow.pages.chunk_bytes + context->quarantine.device_bytes + context->abandoned_bytes;
}

// The padding of later allocations takes the rest of its budget, but never more than they take themselves.
uint64_t memory_pressure_obtainable(const struct context *context, uint64_t free_bytes) {
  uint64_t reclaimable = memory_pressure_reclaimable(context);
  uint64_t available = free_bytes + reclaimable - least_of(reclaimable, context->spilled_bytes);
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

// These three need the context's work to be done. They are in the order in which things are given up.
static bool give_up_freed_memory(struct context *context) {
  bool has_released_spills = spills_release_abandoned(context);
  bool has_emptied_quarantine = quarantine_empty(context, true);
  if (has_emptied_quarantine) allocations_report_loss(context, LOSS_OF_QUARANTINE);
  return pages_trim(&context->shadow.pages) || has_emptied_quarantine || has_released_spills;
}

static bool give_up_large_shadows(struct context *context) {
  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context == context) give_up_initialisation(allocation);
  }
  return pages_trim(&context->shadow.pages);
}

static bool give_up_all_shadows(struct context *context) {
  if (pages_share_all(&context->shadow.pages)) allocations_report_loss(context, LOSS_OF_SHADOW);
  return pages_trim(&context->shadow.pages);
}

static bool give_up_something(struct context *context) {
  return give_up_freed_memory(context) || give_up_large_shadows(context) || give_up_all_shadows(context);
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

// 0 if the driver does not say.
static uint64_t free_on_device(void) {
  uint64_t free_bytes, total_bytes;
  return DRIVER(cuMemGetInfo_v2, WORD(&free_bytes), WORD(&total_bytes)) ? 0 : free_bytes;
}

bool memory_pressure_make_room(struct context *context, uint64_t wanted_bytes) {
  if (wanted_bytes > free_on_device() + memory_pressure_reclaimable(context)) return false;
  return !DRIVER_WAITING(cuCtxSynchronize, ) && give_up_something(context);
}

// All that the context holds beyond the fixed reserve. Kernels cannot do without their deeper stacks and the
// heap's records, so those are not given up, but made up for by spills.
static uint64_t held_bytes(const struct context *context) {
  return memory_pressure_reclaimable(context) + stacks_added_bytes(context) + context->heap_record_bytes;
}

// Nothing is given up for a request that would fail without the checker too.
static enum relief give_up_here(struct context *context, uint64_t wanted_bytes, unsigned limit_ms) {
  bool holds_memory =
      context->quarantine.count || context->shadow.pages.chunk_bytes || context->abandoned_bytes;
  if (wanted_bytes) wanted_bytes += context->spilled_bytes; // natively, those would be on the device
  if (!holds_memory || wanted_bytes > free_on_device() + held_bytes(context)) return NOTHING_TO_FREE;
  return memory_pressure_give_up(context, limit_ms);
}

struct request {
  uint64_t context_serial;
  uint64_t bytes;            // 0 if that is not known
  uint64_t neighbours_bytes; // what they could give up, once they have been asked
};

static enum relief give_up_here_or_nearby(struct request *request, unsigned limit_ms) {
  struct context *context = contexts_find_serial(request->context_serial);
  if (!context) return NOTHING_TO_FREE;
  enum relief own = give_up_here(context, request->bytes, limit_ms);
  context = contexts_find_serial(request->context_serial);
  if (own == HAS_FREED || !context) return own;

  uint64_t missing_bytes = request->bytes - least_of(request->bytes, free_on_device() + held_bytes(context));
  struct neighbours_reply reply = neighbours_ask_for_memory(context, missing_bytes, limit_ms);
  request->neighbours_bytes = reply.reclaimable_bytes;
  if (reply.has_freed) return HAS_FREED;
  return reply.are_busy ? IS_BUSY : own;
}

// The host makes up only for what checkers hold, so a program that asks until it is refused is refused.
static bool spill(const struct checked_call *call, struct context *context, const struct request *request) {
  uint64_t free_bytes = free_on_device();
  uint64_t owed_bytes = held_bytes(context) + request->neighbours_bytes;
  if (!owed_bytes || request->bytes > MOST_ALLOCATION_BYTES) return false;
  if (request->bytes + context->spilled_bytes > free_bytes + owed_bytes) return false;
  return spills_serve(call, context, free_bytes);
}

static enum relief give_up_or_spill(const struct checked_call *call, struct context *context,
                                    struct request *request) {
  bool has_waited = context->long_epoch == context->epoch.number;
  enum relief relief = give_up_here_or_nearby(request, has_waited ? BRIEF_WAIT_MS : WAIT_BEFORE_SPILL_MS);
  context = contexts_find_serial(request->context_serial);
  if (relief == HAS_FREED || !context) return relief;
  if (relief == IS_BUSY && !context_is_idle(context)) context->long_epoch = context->epoch.number;
  return spill(call, context, request) ? HAS_SERVED : relief;
}

// The last resort. The lock keeps launches out until the stacks are again as deep as they can be.
static bool serve_from_stacks(struct checked_call *call, const struct request *request) {
  struct context *context = contexts_find_serial(request->context_serial);
  if (!context || !api_has(call->api, CALL_ACQUIRES) || streams_captures_under_way) return false;
  uint64_t added_bytes = stacks_added_bytes(context);
  if (!added_bytes || request->bytes + context->spilled_bytes > free_on_device() + added_bytes) return false;
  if (waits_drain(context, WAIT_BEFORE_SPILL_MS) || streams_captures_under_way) return false;
  stacks_lower(context);
  uint32_t result = hook_forward_once(call);
  stacks_raise_again(context);
  return !result;
}

enum relief memory_pressure_relieve(struct checked_call *call) {
  struct context *context = contexts_find_current();
  if (!context)
    return neighbours_ask_for_memory(NULL, 0, MOST_WAIT_MS).has_freed ? HAS_FREED : NOTHING_TO_FREE;
  if (give_up_without_waiting(context)) return HAS_FREED;

  struct request request = {.context_serial = context->serial, .bytes = spills_bytes_asked_by(call)};
  enum relief relief = IS_BUSY;
  if (request.bytes)
    relief = give_up_or_spill(call, context, &request);
  else if (api_has(call->api, CALL_ACQUIRES))
    request.bytes = HOOK_OPERAND(call, bytes);
  if (relief == IS_BUSY) relief = give_up_here_or_nearby(&request, MOST_WAIT_MS);
  if (relief == IS_BUSY)
    report_unchecked(GAP_IN_KERNELS, "what follows an allocation that failed",
                     "the checker could not give its memory back, as a kernel ran on for a minute");
  if (relief == NOTHING_TO_FREE && serve_from_stacks(call, &request)) return HAS_SERVED;
  return relief;
}

static bool would_help_others(const struct context *context) {
  uint64_t free_bytes, total_bytes;
  if (DRIVER(cuMemGetInfo_v2, WORD(&free_bytes), WORD(&total_bytes))) return false;
  return free_bytes < total_bytes / NEARLY_FULL_FRACTION &&
         memory_pressure_reclaimable(context) >= total_bytes / LEAST_HELP_FRACTION;
}

void memory_pressure_spare_others(struct context *context) {
  if (!context_is_idle(context) || context->is_dead || streams_captures_under_way) return;
  double now = clock_seconds();
  if (now < context->free_memory_seen + 1) return;
  context->free_memory_seen = now;
  if (!would_help_others(context)) return;

  uint64_t serial = context->serial;
  if (waits_drain(context, BRIEF_WAIT_MS)) return;
  context = contexts_find_serial(serial);
  if (!context) return;
  give_up_freed_memory(context);
  if (would_help_others(context)) give_up_large_shadows(context);
}
