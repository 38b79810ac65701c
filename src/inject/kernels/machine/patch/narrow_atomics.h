// There is no atomic update of a byte, and few of two. So programs load and swap the whole word round the
// value, whose other bytes may be unwritten or past the block's end.
#pragma once

#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/isa/memory_access.h"

// Whether the code has a compare-and-swap of four bytes that may be in global memory.
bool swaps_words(const struct code *code);

// Whether the access is to a word whose address the code has plainly rounded down.
bool is_to_enclosing_word(const struct code *code, uint32_t index, const struct memory_access *access);
