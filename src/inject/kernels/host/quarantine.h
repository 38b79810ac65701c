// Holds freed allocations back from the driver, so that their addresses are not given out again at once and a
// late access finds them unusable. Everything here needs the lock.
#pragma once

#include "inject/kernels/host/allocations.h"

// Stands in for the program's free. `stream` is the one in whose order it is made. With 0, all the work that
// could use the allocation must be done.
void quarantine_add(struct allocation *allocation, uint64_t stream);

// Gives all back to the driver, for the current context. False if that gives nothing.
bool quarantine_empty(struct context *context);
