// Gives up the checker's device memory when the program needs it, so that what fits the device still fits.
// Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// Frees some of what the current context holds, the least useful first, for a request of this size (0 if that
// is not known). False if nothing more would help. It may give up the lock while it waits for the device.
bool memory_pressure_relieve(uint64_t wanted_bytes);

// How much the program can allocate, given how much the driver has free.
uint64_t memory_pressure_obtainable(const struct context *context, uint64_t free_bytes);
