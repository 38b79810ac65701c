// Tells which loaded values are sure to matter. Correct code often loads what it then throws away: rows past
// a matrix's edge, idle lanes of a reduction, the rest of a bit-field's word.
//
// Unlike the passes of analysis.c, this follows the order of instructions. That is costly, so it is done only
// for a kernel that has a load to which the answer makes a difference.
#pragma once

#include "inject/kernels/ptx/analysis.h"

// By name, whether on every way on from a load or atomic update of this function, its result steers a branch,
// makes an address, or goes into a computed value that is stored. Released with free().
bool *effects_find_mattering(const struct analysis *analysis, const struct function *function);
