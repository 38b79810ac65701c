// Tells apart the local arrays of a function, which LLVM and nvcc put in one variable, its frame.
//
// They take the address of each by adding a number to the register that holds the frame's, and never take
// that of an element so. An array is therefore known to reach no further than the next such number.
#pragma once

#include "inject/kernels/ptx/values.h"

// Gives each register that holds such an address its size and origin. It needs the fixed addresses.
void frames_find_arrays(struct values *values, const struct unit *unit);
// -G keeps some pointers in the frame. Where one instruction stores there, and no array can reach, a load
// gives back what it stored.
void frames_find_saved(struct values *values, const struct unit *unit);
