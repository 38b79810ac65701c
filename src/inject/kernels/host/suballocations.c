#include "inject/kernels/host/suballocations.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/stored_pointers.h"

#include <stdlib.h>

static struct rangemap suballocations; // by start; none overlap

const struct suballocation *suballocations_at(uint64_t address) {
  const struct suballocation *found = rangemap_at_or_below(&suballocations, address).value;
  if (!found || address >= suballocation_range(found).end) return NULL;
  return found;
}

const struct suballocation *suballocations_after(uint64_t address) {
  return rangemap_at_or_above(&suballocations, address + 1).value;
}

const struct suballocation *suballocations_at_or_below(uint64_t address) {
  return rangemap_at_or_below(&suballocations, address).value;
}

static struct suballocation *first_starting_in(struct range range) {
  struct suballocation *found = rangemap_at_or_above(&suballocations, range.start).value;
  return found && found->start < range.end ? found : NULL;
}

void suballocations_forget_within(struct range range) {
  const struct suballocation *overlapping = suballocations_at(range.start);
  if (overlapping) range.start = overlapping->start;
  for (const struct suballocation *each = first_starting_in(range); each; each = first_starting_in(range))
    free(rangemap_remove(&suballocations, each->start));
}

// What a pool announces is cut off at the end of the driver's allocation.
static struct range range_within(const struct allocation *allocation, uint64_t start, uint64_t bytes) {
  uint64_t room = allocation_range(allocation).end - start;
  return (struct range){start, start + least_of(bytes, room)};
}

void suballocations_add(const struct checked_call *call, uint64_t start, uint64_t bytes) {
  struct allocation *allocation = allocations_live_at(start);
  if (!allocation || !bytes) return;
  struct range range = range_within(allocation, start, bytes);
  suballocations_forget_within(range);
  struct suballocation *added = NEW(struct suballocation);
  static uint64_t last_serial;
  added->serial = ++last_serial;
  added->start = start;
  added->bytes = range.end - start;
  added->acquired_at = call_sites_of(call, NULL)->number;
  rangemap_put(&suballocations, start, added);
  allocation->has_suballocations = true;
}

void suballocations_release(const struct checked_call *call, uint64_t start, uint64_t bytes) {
  const struct allocation *allocation = allocations_live_at(start);
  if (!allocation) return;
  struct range range = range_within(allocation, start, greatest_of(bytes, 1));
  for (struct suballocation *each = first_starting_in(range); each; each = first_starting_in(range)) {
    if (!each->released_at) each->released_at = call_sites_of(call, NULL)->number;
    range.start = each->start + 1;
  }
}
