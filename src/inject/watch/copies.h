// Copies between the host and the device, and those of them that are `async` and still under way.
#pragma once

#include "inject/watch/watch.h"

// Brings both sides of the range up to date; or the host only later, if the copy is `async`. Needs the lock.
void copies_make(const struct watched_item *item, uintptr_t start, uintptr_t end);

// Ends all copies that are under way. Queues are not told apart, so any wait, and any directive that is not
// `async`, does this. It takes the lock.
void copies_finish(void);

// The stack of the copy that is on its way to this address, or 0. Needs the lock.
uint32_t copies_under_way(uintptr_t host);
