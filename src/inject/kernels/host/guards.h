// Guard bytes on either side of an allocation, which catch the overflowing writes of kernels that have no
// checks.
//
// Everything here needs the lock, and the allocation's context to be current.
#pragma once

#include "inject/kernels/host/allocations.h"

// An allocation's padding starts with its own guard, and ends with that of the allocation after it. Once it
// has been exported, the first bytes of the second hold its size (padding.h).
enum { GUARD_BYTES = 256, LEAST_PADDING = 2 * GUARD_BYTES, SIZE_NOTE_BYTES = 16 };

// For a new allocation. `stream` is the one in whose order it was allocated, or 0. Most guards are filled
// only once guards_fill_waiting is called, before a launch that has no checks, with its stream.
void guards_add(struct allocation *allocation, uint64_t stream);
void guards_fill_waiting(struct context *context, uint64_t stream);

// Reports and mends a broken guard. The work that could break it must be done.
void guards_verify(struct allocation *allocation);
// Notes the call site of an unchecked launch that is given the allocation. A broken guard is blamed on those
// since the guards were last whole.
void guards_suspect(struct allocation *allocation, uint64_t launch);
// For a write that has been reported, and will be made: the guards that it may break are not judged again.
void guards_give_up(struct range written);
