#include "inject/kernels/host/mappings.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>

struct mapping {
  struct suballocation memory;
  uint64_t context_serial; // of the shadow that holds its pages, or 0
};

// All three are by start. An ended mapping is kept until its addresses are mapped again or given back.
static struct rangemap reserved; // of struct range
static struct rangemap live, ended;

static struct range range_of(const struct mapping *mapping) { return suballocation_range(&mapping->memory); }

// The last one in the map that overlaps the range.
static struct mapping *last_within(const struct rangemap *map, struct range range) {
  struct mapping *mapping = rangemap_at_or_below(map, range.end - 1).value;
  return mapping && range_of(mapping).end > range.start ? mapping : NULL;
}

static struct mapping *mapping_at(const struct rangemap *map, uint64_t address) {
  return last_within(map, (struct range){address, address + 1});
}

static void forget_ended(struct range range) {
  for (struct mapping *each = last_within(&ended, range); each; each = last_within(&ended, range))
    free(rangemap_remove(&ended, each->memory.start));
}

static struct allocation *reservation_at(uint64_t address) {
  struct allocation *allocation = allocations_at(address);
  return allocation && allocation->kind == ALLOCATION_RESERVED ? allocation : NULL;
}

struct range mappings_joined_reservations(const struct allocation *reservation) {
  struct range joined = allocation_range(reservation);
  while (reservation_at(joined.start - 1)) joined.start = reservation_at(joined.start - 1)->start;
  while (reservation_at(joined.end)) joined.end = allocation_range(reservation_at(joined.end)).end;
  return joined;
}

static struct suballocation run_round(const struct mapping *mapping) {
  const struct mapping *first = mapping;
  while (mapping_at(&live, first->memory.start - 1)) first = mapping_at(&live, first->memory.start - 1);
  struct suballocation run = first->memory;
  for (const struct mapping *next = first; next; next = rangemap_get(&live, run.start + run.bytes))
    run.bytes = range_of(next).end - run.start;
  return run;
}

struct suballocation mappings_meant_by(uint64_t address) {
  const struct mapping *gone = mapping_at(&ended, address);
  if (gone) return gone->memory;
  const struct mapping *below = rangemap_at_or_below(&live, address).value;
  const struct mapping *above = rangemap_at_or_above(&live, address).value;
  if (below &&
      (!above || address - below->memory.start < above->memory.start - address + below->memory.bytes))
    return run_round(below);
  return above ? run_round(above) : (struct suballocation){0};
}

static struct range range_operand(const struct checked_call *call) {
  uint64_t start = HOOK_OPERAND(call, handle);
  return (struct range){start, start + HOOK_OPERAND(call, bytes)};
}

uint32_t hook_reserve_addresses(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  struct range *range = NEW(struct range);
  *range = range_operand(call);
  free(rangemap_put(&reserved, range->start, range));
  lock_give();
  return 0;
}

// A reservation belongs to no context, so it is followed in the one that is current at its first mapping.
static struct allocation *follow_reservation(uint64_t address) {
  struct allocation *reservation = reservation_at(address);
  if (reservation) return reservation;
  const struct range *range = rangemap_at_or_below(&reserved, address).value;
  struct context *context = contexts_current();
  if (!range || address >= range->end || !context) return NULL;
  const struct allocation *last = rangemap_at_or_below(&allocations, range->end - 1).value;
  if (last && allocation_padded_range(last).end > range->start) return NULL;

  reservation = NEW(struct allocation);
  *reservation = (struct allocation){
      .context = context,
      .kind = ALLOCATION_RESERVED,
      .start = range->start,
      .bytes = range_bytes(*range),
      .padded_bytes = range_bytes(*range),
      .shares_shadow = true,
  };
  rangemap_put(&allocations, reservation->start, reservation);
  return reservation;
}

// Only tensors need a shadow of their own. If there is no room for that, they do without.
static bool try_to_hold_pages(struct context *context, struct range range, bool is_for_tensors) {
  struct pages *pages = &context->shadow.pages;
  if (!is_for_tensors) return pages_hold(pages, range, range, SHARE_ALL_PAGES);
  if (shadow_keeps_up(&context->shadow, false) && pages_hold(pages, range, range, SHARE_NO_PAGES)) {
    shadow_fill(&context->shadow, IN_OWN_STREAM, range, FILL_WRITTEN);
    return true;
  }
  allocations_report_loss(context, LOSS_OF_SHADOW);
  return pages_hold(pages, range, range, SHARE_ALL_PAGES);
}

// A mapping that is not made of whole pages may share one with anything, and is left out of the shadow.
static void hold_pages(struct mapping *mapping, struct allocation *reservation) {
  struct context *context = reservation->context;
  struct range range = range_of(mapping);
  if (range_bytes(pages_inside(range)) != range_bytes(range)) return;
  bool is_for_tensors = tensors_note_new_memory(reservation, range) || reservation->pool;
  context_enter(context);
  if (try_to_hold_pages(context, range, is_for_tensors)) {
    pages_publish(&context->shadow.pages, range);
    mapping->context_serial = context->serial;
  }
  context_commit_and_leave(context);
}

uint32_t hook_map(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  struct range range = range_operand(call);
  lock_take();
  struct allocation *reservation = follow_reservation(range.start);
  if (reservation) {
    forget_ended(range);
    struct mapping *mapping = NEW(struct mapping);
    mapping->memory = (struct suballocation){
        .start = range.start, .bytes = range_bytes(range), .acquired_at = call_sites_of(call, NULL)->number};
    hold_pages(mapping, reservation);
    free(rangemap_put(&live, range.start, mapping));
  }
  lock_give();
  return 0;
}

static void end_mapping(const struct checked_call *call, struct mapping *mapping) {
  struct context *context = contexts_find_serial(mapping->context_serial);
  if (context) {
    faults_collect(context); // while the mapping can still be named
    tensors_forget_within(context, range_of(mapping));
    context_enter(context);
    pages_release(&context->shadow.pages, range_of(mapping));
    context_commit_and_leave(context);
  }
  mapping->memory.released_at = call_sites_of(call, NULL)->number;
  rangemap_remove(&live, mapping->memory.start);
  free(rangemap_put(&ended, mapping->memory.start, mapping));
}

// One call may end several mappings.
uint32_t hook_unmap(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  struct range range = range_operand(call);
  lock_take();
  for (struct mapping *each = last_within(&live, range); each; each = last_within(&live, range))
    end_mapping(call, each);
  lock_give();
  return 0;
}

// This comes before the call, since another thread may be given the same addresses right after it. The driver
// refuses to take back a range that still has mappings.
uint32_t hook_free_addresses(struct checked_call *call) {
  struct range range = {HOOK_OPERAND(call, handle), HOOK_OPERAND(call, handle) + HOOK_OPERAND(call, width)};
  lock_take();
  const struct range *known = rangemap_get(&reserved, range.start);
  if (known && known->end == range.end && !last_within(&live, range)) {
    struct allocation *reservation = reservation_at(range.start);
    if (reservation) {
      struct context *context = reservation->context;
      faults_collect(context);
      context_enter(context);
      windows_close_allocation(reservation, IN_OWN_STREAM);
      context_commit_and_leave(context);
      allocations_drop(reservation);
    }
    forget_ended(range);
    free(rangemap_remove(&reserved, range.start));
  }
  lock_give();
  return hook_forward(call);
}
