// Serves an allocation that would have fitted the GPU, but for memory of the checker's that cannot be given
// back in time. The host's memory makes up for what is lacking. Such an allocation is a spill.
//
// The driver's free waits for running kernels. Unmapping does not, but a running kernel may hold a shadow's
// address in a register or a cache for as long as it runs, so no shadow can be unmapped either.
//
// A spill takes the driver's place, and so lies beneath allocations.h. Everything here needs the lock, unless
// its comment says otherwise.
#pragma once

#include "inject/kernels/host/contexts.h"

// How much device memory the call asks for, if it is one that can be served. Otherwise 0.
uint64_t spills_bytes_asked_by(const struct checked_call *call);
// Gives the call its answer, in the current context. False, with nothing changed, if that cannot be done.
bool spills_serve(const struct checked_call *call, struct context *context, uint64_t free_bytes);

// The start of the spill that holds the address, or 0.
uint64_t spills_start_of(uint64_t address);

// Frees a spill whose work is done. False if none starts there.
bool spills_release(uint64_t start);
// True if the call frees a spill, and so must not reach the driver. That spill is abandoned, as its work may
// still be under way. The caller does not hold the lock.
bool spills_take_free(const struct checked_call *call);
// For a context whose work is done. False if it had none.
bool spills_release_abandoned(const struct context *context);
// For a context that is about to end. The driver would keep its spills, as virtual memory has no context.
void spills_release_all(const struct context *context);
