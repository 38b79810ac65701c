// Decides what the pointers among a launch's arguments may reach, and opens their windows. It needs the lock
// and the context.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/programs.h"

// `values` is NULL if they are not known.
void arguments_prepare(struct context *context, uint64_t stream, const struct kernel *kernel,
                       void *const *values);
void arguments_prepare_graph(struct context *context, uint64_t stream);
