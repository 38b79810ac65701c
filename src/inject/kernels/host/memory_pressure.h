// Gives up the checker's device memory when the program needs it, so that what fits the device still fits.
// Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

enum relief {
  HAS_FREED,
  HAS_SERVED, // the call has succeeded
  NOTHING_TO_FREE,
  IS_BUSY, // there is something to free, but kernels are running
};

// For a call that has run out of memory. Frees some of what the current context holds, or else its neighbours
// on the GPU, or else serves the call. It may give up the lock while it waits for the device.
enum relief memory_pressure_relieve(struct checked_call *call);

// Frees the least useful of what this context holds, which must be the current one. It may give up the lock
// while it waits, for at most twice the limit, for the context's kernels.
enum relief memory_pressure_give_up(struct context *context, unsigned limit_ms);
// The same for the checker's own need of this many bytes, where it may wait for those kernels under the lock.
// False if nothing was freed, or if all of it would not be enough.
bool memory_pressure_make_room(struct context *context, uint64_t wanted_bytes);

// Other programs cannot ask for memory. So this frees some if the current context is idle and its GPU is
// nearly full. It looks once a second at most, and may give up the lock.
void memory_pressure_spare_others(struct context *context);

// All that the context could give up.
uint64_t memory_pressure_reclaimable(const struct context *context);
// How much the program can allocate, given how much the driver has free.
uint64_t memory_pressure_obtainable(const struct context *context, uint64_t free_bytes);
