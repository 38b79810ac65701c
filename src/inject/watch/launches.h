// Follows compute constructs, and so knows which threads are the device's.
//
// Under GCC that is the launching thread and those that it starts. LLVM shares its threads between the host
// and its CPU device, so there it is any thread that is inside the device's code.
#pragma once

#include "inject/watch/watch.h"

bool launches_begin(const struct watched_launch *launch);
bool launches_end(void);

// Whether the latest launch was OpenMP's. A declared global does not show whose it is.
bool launches_are_openmp(void);

// Keeps the item until this thread's next launch has ended.
void launches_defer(const struct watched_item *item);
