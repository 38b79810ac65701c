// The sources of arithmetic, by their role: ROLE_SOURCE_A, _B or _C. Each is a register, an immediate, a
// constant from a bank, or zero, which also stands for a source that the instruction lacks.
#pragma once

#include "inject/kernels/machine/isa/opcodes.h"

// NULL unless it is a general or uniform register other than RZ and URZ.
static inline const struct operand *source_register(const struct instruction *instruction,
                                                    enum operand_role role) {
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role == role) return operand;
  return NULL;
}

static inline bool source_has_form(const struct instruction *instruction, enum operand_role role,
                                   enum source_form as_b, enum source_form as_c) {
  enum source_form form = form_of(instruction->bits);
  return (role == ROLE_SOURCE_B && form == as_b) || (role == ROLE_SOURCE_C && form == as_c);
}

static inline bool source_immediate(const struct instruction *instruction, enum operand_role role,
                                    uint32_t *value) {
  *value = (uint32_t)encoding_field(instruction->bits, BIT_RB, 32);
  return source_has_form(instruction, role, FORM_IMMEDIATE_B, FORM_IMMEDIATE_C);
}

// Whether its value is unknown until the kernel runs.
static inline bool source_is_variable(const struct instruction *instruction, enum operand_role role) {
  return source_register(instruction, role) ||
         source_has_form(instruction, role, FORM_CONSTANT_B, FORM_CONSTANT_C);
}

static inline bool source_is_zero(const struct instruction *instruction, enum operand_role role) {
  uint32_t value;
  if (source_immediate(instruction, role, &value)) return value == 0;
  return !source_is_variable(instruction, role);
}

static inline bool sources_are_same(const struct instruction *instruction, enum operand_role role,
                                    enum operand_role other_role) {
  const struct operand *source = source_register(instruction, role);
  const struct operand *other = source_register(instruction, other_role);
  return source && other && source->file == other->file && source->first == other->first;
}
