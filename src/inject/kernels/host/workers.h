// Spreads work over threads that take none of the program's signals, and that have ended when it is done.
#pragma once

#include <stddef.h>

// How many threads are worth starting.
size_t workers_usable_cores(void);

// Calls `work` once for each number below `count`, in any order. The work may allocate: if that fails, the
// caller's attempt is abandoned too (recovery.h).
void workers_for_each(size_t count, void (*work)(void *data, size_t number), void *data);
