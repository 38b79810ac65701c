// Tells the branches that decide something from those that only choose values. The assembler adds branches of
// the second kind to divisions, roots and conversions, which are single instructions in the program.
#pragma once

#include "inject/kernels/machine/isa/code.h"

struct selection {
  bool decides; // the branch may lead to a store, a loop or an exit that the other way lacks
  // If the two ways only set registers: the block where they meet, and what they set. Otherwise NO_BLOCK.
  uint32_t join;
  struct register_set written;
};

// For a block that ends with a conditional branch, return or exit.
struct selection selection_after(const struct code *code, const struct basic_block *block);
