// Which of a unit's functions get checks: the kernels that are wanted, and what those may call.
#pragma once

#include "inject/kernels/ptx/rewrite.h"
#include "inject/kernels/ptx/unit.h"

// A flag for each function, by its index. It is released with free().
bool *selection_make(const struct unit *unit, const struct rewrite_options *options);
