// Keeps a floating-point multiplication beside the sum that it goes into.
//
// The assembler fuses the two, which changes the rounding, only if no branch comes between them, and every
// batch of checks has one. So a product that its own stretch does not use is written where it is first
// needed.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass products_pass;

// If the statement is a product that nothing before `end` needs, this takes it, to be written later.
bool products_put_off(struct writer *writer, const struct statement *statement, const struct statement *end);
