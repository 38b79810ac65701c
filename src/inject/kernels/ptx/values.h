// What is known of each register without running the code. The order of instructions is ignored, so what
// holds for a register holds wherever it appears.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

// An address that is always the same. `variable` is 0 for any other value.
struct fixed_address {
  uint32_t variable;
  int64_t offset;
};

// To update a byte or two atomically, compilers round their address down to a word, in one step or in two.
enum rounding {
  ROUNDING_NONE,
  ROUNDING_LOW_BITS, // the bits that are to be taken away
  ROUNDING_DOWN,     // the address of the word
};

// Each array has an item for each name.
struct values {
  const struct statement **definitions; // the instruction that sets it, if only one does and it has no guard
  struct fixed_address *fixed;
  uint8_t *roundings;    // an enum rounding
  uint8_t *zero_bits;    // how many of the lowest bits are always 0; alignments.h
  uint32_t *array_bytes; // of a register that stands for a local array; frames.h
  uint32_t *saved;       // of a register that is loaded from the frame: the one that was stored; frames.h
  uint32_t *origins;     // regions.h
  bool *is_used;         // uses.h
};

// Nothing is known until the passes have run.
struct values values_make(const struct unit *unit);
void values_free(struct values *values);

void values_find_definitions(struct analysis *analysis);
void values_find_fixed_addresses(struct analysis *analysis);
void values_find_roundings(struct analysis *analysis);

// The number or register that an operand is always a copy of, or else that operand.
const struct ptx_operand *values_source(const struct analysis *analysis, const struct ptx_operand *operand);
