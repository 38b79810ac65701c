// Globals that `declare create` or `declare target` puts on every device, with no mapping call. For any
// thread.
#pragma once

#include "inject/record/core/call.h"

// Records those of GCC's that lie in objects loaded since the last time.
void declared_review(struct call *call);

// Tells the watcher of the same, which needs them before the program has changed them.
void declared_tell_watcher(void);

void declared_add(struct call *call, uint64_t address, uint64_t bytes);

// Whether one of them starts at `address`.
bool declared_holds(uint64_t address);

// Whether any loaded code has GCC's tables. A GCC that was built without offloading writes none.
bool declared_are_listed(void);
