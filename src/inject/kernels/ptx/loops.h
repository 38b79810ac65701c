// Which statements may be in a loop. Every loop has a branch backwards over each of its statements, so those
// that no such branch passes over run at most once in a call of their function.
#pragma once

#include "inject/kernels/ptx/unit.h"

// For each statement, how many labels before it are branched to from after it. Released with free().
int *loops_depths(const struct unit *unit);
