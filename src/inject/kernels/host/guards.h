// Guard bytes on either side of a block, which catch the overflowing writes of kernels that have no checks.
//
// Everything here needs the lock and the block's context.
#pragma once

#include "inject/kernels/host/blocks.h"

// A block's padding holds its own guard and then that of the block after it.
enum { GUARD_BYTES = 256, LEAST_PADDING = 2 * GUARD_BYTES };

void guards_fill(const struct block *block, uint64_t stream);
// Reports and mends a broken guard. The work that could break it must be done.
void guards_verify(struct block *block);
