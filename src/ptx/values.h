// What is known of each register without running the code: which variable it points into, and whether its
// value is ever used. Order is ignored, so what holds for a register holds wherever it appears.
#pragma once

#include "ptx/unit.h"

struct values {
  uint32_t *origins; // all by name
  bool *used;
  uint8_t *roundings;
};

struct values values_analyse(const struct unit *unit);
void values_free(struct values *values);

// The variable that every value of this register, or this variable's own name, is derived from; or 0.
uint32_t values_variable(const struct values *values, uint32_t name);

// False if what the instruction loads is only ever moved, repacked or stored, here or in a function that it
// is passed to, as a structure's padding is.
bool values_result_is_used(const struct values *values, const struct unit *unit,
                           const struct statement *load);

// Whether the register is an address whose lowest bits were taken away, to reach the word round it.
bool values_is_rounded_down(const struct values *values, uint32_t name);
