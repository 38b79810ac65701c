// What is known of each register without running the code: which variable it points into, and whether its
// value is ever used. Order is ignored, so what holds for a register holds wherever it appears.
#pragma once

#include "inject/kernels/ptx/unit.h"

// An address that is always the same. `variable` is 0 for any other value.
struct fixed_address {
  uint32_t variable;
  int64_t offset;
};

enum { MOST_ZERO_BITS = 4 };

struct values {
  const struct statement **definitions; // all by name: the instruction that sets it, if only one does
  struct fixed_address *fixed;
  uint32_t *array_bytes; // of a register that stands for a local array
  uint32_t *saved;       // of a register that is loaded from the frame: the one whose value was put there
  uint32_t *origins;
  bool *used;
  uint8_t *roundings;
  uint8_t *zero_bits; // how many of the lowest are always 0, up to MOST_ZERO_BITS
};

struct values values_analyse(const struct unit *unit);
void values_free(struct values *values);

// A variable, or one of the arrays that a compiler has put in a function's frame.
struct region {
  uint32_t variable; // 0 if there is none
  int64_t offset;
  uint64_t bytes; // 0 if that is not known here
};
// The one that every value of this register, or this variable's own name, is derived from.
struct region values_region(const struct values *values, const struct unit *unit, uint32_t name);

// The number or register that an operand is always a copy of, or else that operand.
const struct ptx_operand *values_source(const struct values *values, const struct unit *unit,
                                        const struct ptx_operand *operand);

// False if what the instruction loads is only ever moved, repacked or stored, here or in a function that it
// is passed to, as a structure's padding is.
bool values_result_is_used(const struct values *values, const struct unit *unit,
                           const struct statement *load);

// Whether the register is an address whose lowest bits were taken away, to reach the word round it.
bool values_is_rounded_down(const struct values *values, uint32_t name);
