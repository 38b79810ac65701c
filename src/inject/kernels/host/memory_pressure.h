// Gives up the checker's device memory when the program needs it, so that what fits the device still fits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Frees some of what the current context holds, the least useful first, for a request of this size (0 if that
// is not known). False if nothing more would help. It needs the lock.
bool memory_pressure_relieve(uint64_t wanted_bytes);
