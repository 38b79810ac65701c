// Decides what the pointers among a launch's arguments may reach, and opens their windows. It needs the lock,
// and the context to be current.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"

// `values` points to each argument, or is NULL if they are not known.
void arguments_prepare(struct context *context, uint64_t stream, const struct kernel *kernel,
                       void *const *values);
// For work such as a graph, whose kernels may have been given any pointer.
void arguments_prepare_unknown(struct context *context, uint64_t stream);
