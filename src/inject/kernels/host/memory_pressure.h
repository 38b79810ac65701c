// Gives up the checker's device memory when the program needs it, so that what fits the device still fits.
// Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// Frees some of what the current context holds, or else its neighbours on the GPU, for a request of this size
// (0 if that is not known). False if nothing more would help. It may give up the lock while it waits for the
// device.
bool memory_pressure_relieve(uint64_t wanted_bytes);

// Frees the least useful of what this context holds, which must be the current one. It may give up the lock
// while it waits, for at most twice the limit, for the context's kernels.
enum relief { HAS_FREED, NOTHING_TO_FREE, IS_BUSY };
enum relief memory_pressure_give_up(struct context *context, unsigned limit_ms);

// All that the context could give up.
uint64_t memory_pressure_reclaimable(const struct context *context);
// How much the program can allocate, given how much the driver has free.
uint64_t memory_pressure_obtainable(const struct context *context, uint64_t free_bytes);
