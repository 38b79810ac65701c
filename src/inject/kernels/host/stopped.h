// Serves the program's calls once checking has stopped (recovery.h). Nothing here allocates.
//
// The program still has padded allocations and instrumented kernels, and must go on as if it had neither.
#pragma once

#include "inject/kernels/host/recorder.h"
#include "inject/kernels/host/recovery.h"

// Does what is left of a call whose attempt was abandoned, or never began. It is called without the lock.
uint32_t stopped_finish_call(struct checked_call *call, const struct attempt *attempt);

// Gives the current context's quarantine and shadow back to the driver. False if nothing was left. It needs
// the lock.
bool stopped_give_up_memory(void);
