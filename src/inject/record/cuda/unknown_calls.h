// The driver's functions that are newer than our table of calls. Under --kernels, each call of one is told to
// the checker, since it may write device memory. For any thread.
#pragma once

#include "inject/record/core/entry.h"

#include <stdbool.h>

// Whether the name is that of such a function, and the run needs to know of its calls.
bool unknown_calls_want(const char *name);

// A function that tells the checker and then calls `real`. That is given back itself if it is not the
// driver's.
void *unknown_calls_hook(const char *name, void *real);

uint64_t unknown_calls_intercept(struct call_frame *frame, uint32_t index);
