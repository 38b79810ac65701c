// Finds out, as a thread returns, which calls led to its fault.
//
// The thread that logs a fault also takes a number from a counter, and leaves a trace under it (protocol.h).
// A caller reads that counter before and after each call. If it has moved, a helper looks for the thread's
// own trace among the new ones, and adds the call to that fault. So functions keep their parameters and
// frames, which calls through pointers and between units need, and code without calls gains nothing.
//
// A function with one caller needs none of this, since sites.c gives it that caller.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass callers_pass;
