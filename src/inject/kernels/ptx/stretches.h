// Writes straight-line code with its accesses checked in one batch at its start.
//
// The instructions that work out the addresses are moved up with the checks. The rest stay together and in
// order, so the assembler fuses and rounds the arithmetic as it would have done.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Writes the longest stretch that starts at this statement, and gives its length, which may be 0.
size_t stretches_write(struct writer *writer, const struct statement *first);
