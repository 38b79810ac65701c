// Tells which loaded values are sure to matter. Correct code often loads what it then throws away: rows past
// a matrix's edge, idle lanes of a reduction, the rest of a bit-field's word.
#pragma once

#include "inject/kernels/ptx/values.h"

// By name, whether on every way on from a load or atomic update of this function, its result steers a branch,
// makes an address, or goes into a computed value that is stored. Released with free().
bool *fates_find(const struct unit *unit, const struct values *values, const struct function *function);
