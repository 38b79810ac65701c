// The recorder's own questions to the CUDA driver that the program is using. For any thread.
#pragma once

#include "record/call.h"

// The driver's function of this name, remembered in `*cache`. NULL if the driver lacks it.
void *cuda_driver_function(const struct call *call, _Atomic(void *) *cache, const char *name);

// The calling thread's context; 0 if it has none, or if `call` is not the driver's.
uint64_t cuda_current_context(const struct call *call);
