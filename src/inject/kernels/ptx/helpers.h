// Gives a unit its copy of the functions that checks call, from helpers.ptx.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Writes the unit's preamble, with its version raised to that of the helpers if it is lower, and then the
// helpers if it has any function. rewrite.h explains `standard_calls`.
void helpers_write_preamble(struct writer *writer, bool standard_calls);
