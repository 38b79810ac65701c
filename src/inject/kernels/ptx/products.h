// Keeps a product beside the sum that it goes into.
//
// The assembler fuses the two, which changes the rounding, only if no branch comes between them, and every
// batch of checks has one. So a product that its own stretch does not use is written where it is first
// needed.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Writes the waiting products that must come before this statement.
void products_write_before(struct writer *writer, const struct statement *statement);
// Whether the statement is a product that now waits, as nothing before `end` needs it.
bool products_put_off(struct writer *writer, const struct statement *statement, const struct statement *end);
