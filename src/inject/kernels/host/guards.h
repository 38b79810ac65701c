// Guard bytes on either side of an allocation, which catch the overflowing writes of kernels that have no
// checks.
//
// Everything here needs the lock, and the allocation's context to be current.
#pragma once

#include "inject/kernels/host/allocations.h"

// An allocation's padding starts with its own guard, and ends with that of the allocation after it.
enum { GUARD_BYTES = 256, LEAST_PADDING = 2 * GUARD_BYTES };

void guards_fill(const struct allocation *allocation, uint64_t stream);
// Reports and mends a broken guard. The work that could break it must be done.
void guards_verify(struct allocation *allocation);
