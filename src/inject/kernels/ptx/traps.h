// Holds a thread back for a moment before its `trap`. That ends all threads at once, and another may be about
// to log the fault that led to it.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass traps_pass;
