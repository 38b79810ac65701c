// The recorder's own questions to the CUDA driver that the program is using. For any thread.
#pragma once

#include "inject/record/core/call.h"

// As binding_sibling. For another library's call, it is NULL until one of the driver's own has asked.
void *cuda_driver_function(const struct call *call, _Atomic(void *) *cache, const char *name);

// The calling thread's context; 0 if it has none, or if `call` is not the driver's.
uint64_t cuda_current_context(const struct call *call);

// The same for a call of any library.
uint64_t cuda_thread_context(const struct call *call);

bool cuda_has_green_contexts(void);

// Of the current context's device, or -1.
int cuda_current_attribute(const struct call *call, int attribute);
// Of the current context's device: 90 for sm_90, or 0.
unsigned cuda_current_architecture(const struct call *call);
