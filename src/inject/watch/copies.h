// Copies between the host and the device, and those of them that are `async` and still under way.
#pragma once

#include "inject/watch/shadow.h"

struct mapping;

static inline bool copies_go_to_device(const struct watched_item *item) {
  if (item->event.head.type == EVENT_REQUIRE) return item->event.mapping.copies & COPIES_TO_DEVICE;
  return item->event.head.type == EVENT_MAP;
}

// The flags of the cells that the item's copy brings up to date.
static inline cell copies_mended_flags(const struct watched_item *item) {
  return copies_go_to_device(item) ? CELL_DEVICE_STALE | CELL_UNSET : CELL_HOST_STALE;
}

// Brings the receiving side of the range up to date; or the host only later, if the copy is `async`.
// `mapping` is NULL if the range is not mapped. Needs the lock.
void copies_make(struct mapping *mapping, const struct watched_item *item, uintptr_t start, uintptr_t end);

// Ends all copies that are under way. Queues are not told apart, so any wait, and any directive that is not
// `async`, does this. It takes the lock.
void copies_finish(void);

// The stack of the copy that is on its way to this address, or 0. Needs the lock.
uint32_t copies_under_way(uintptr_t host);
