// How many of the low bits of each register are always 0, which spares tests of alignment.
#pragma once

#include "inject/kernels/ptx/values.h"

// Sets the values' `zero_bits`.
void alignments_find(struct values *values, const struct unit *unit);
