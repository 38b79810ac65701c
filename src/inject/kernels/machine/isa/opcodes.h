// The table of opcodes, for the decoder's own files. Each row says where an opcode keeps its operands.
#pragma once

#include "inject/kernels/machine/isa/instruction.h"

// An opcode has nine bits for its operation and three for its form. The form of arithmetic says what the
// second and third sources are; for other operations it is only a further part of the number.
enum { OPERATION_BITS = 9, BIT_FORM = 9 };
enum source_form {
  FORM_REGISTERS = 1,
  FORM_IMMEDIATE_C,
  FORM_CONSTANT_C,
  FORM_IMMEDIATE_B,
  FORM_CONSTANT_B,
  FORM_UNIFORM_B,
  FORM_UNIFORM_C,
};

// Set if the instruction names a uniform register where its form alone would not.
enum { BIT_HAS_UNIFORM = 91 };

static inline enum source_form form_of(encoding bits) {
  return (enum source_form)encoding_field(bits, BIT_FORM, 3);
}

static inline bool bit_is_set(encoding bits, unsigned bit) { return encoding_field(bits, bit, 1); }

// Places that depend on the form. Bits 32 to 63 hold whichever source is not a plain register, and then a
// second source that is one moves to BIT_RC.
enum { AT_SOURCE_B = 128, AT_SOURCE_C, AT_LAST_SOURCE };

enum { WIDTH_OF_ACCESS = 255 }; // as many registers as the access to memory fills

struct operand_field {
  uint8_t at;   // its first bit, or one of AT_...; 0 ends the list
  uint8_t file; // enum register_file
  uint8_t role; // enum operand_role
  uint8_t width;
  // If `test_bits` is not 0, the width is `other_width` unless the field at `test_at` equals `test_value`.
  uint8_t test_at, test_bits, test_value, other_width;
};

// Operands that take more than a field to describe.
enum special_operands {
  SPECIAL_NONE,
  SPECIAL_PREDICATE_MASK, // P2R, R2P
  SPECIAL_PREDICATE_LOGIC,
  SPECIAL_BARRIER_MOVE,
  SPECIAL_MATRIX_PRODUCT,
  SPECIAL_WARPGROUP_PRODUCT,
  SPECIAL_TEXTURE,
  SPECIAL_CONSTANT_LOAD,
};

// How an access lays out its address and size; see memory_access.c.
enum access_layout {
  LAYOUT_NONE,
  LAYOUT_LD,
  LAYOUT_LDG,
  LAYOUT_LDL,
  LAYOUT_LDS,
  LAYOUT_LDC,
  LAYOUT_ST,
  LAYOUT_STG,
  LAYOUT_STL,
  LAYOUT_STS,
  LAYOUT_ATOM,
  LAYOUT_ATOM_FLOAT,
  LAYOUT_ATOMG,
  LAYOUT_ATOMG_FLOAT,
  LAYOUT_ATOMS,
  LAYOUT_ATOMS_COUNT,
  LAYOUT_RED,
  LAYOUT_RED_FLOAT,
  LAYOUT_MULTIMEM,
  LAYOUT_MULTIMEM_FLOAT,
  LAYOUT_LDGSTS,
  LAYOUT_LDSM,
  LAYOUT_STSM,
  LAYOUT_MBARRIER_TEST,
  LAYOUT_MBARRIER_UPDATE,
  LAYOUT_MBARRIER_INIT,
  LAYOUT_STAS,
  LAYOUT_REDAS,
  LAYOUT_BULK,
  LAYOUT_TENSOR,
  LAYOUT_SURFACE_LOAD,
  LAYOUT_SURFACE_STORE,
  LAYOUT_TEXTURE,
  LAYOUT_COUNT
};

enum generation { ANY_GENERATION, ONLY_AMPERE, ONLY_HOPPER }; // Ada is encoded as Ampere is

enum { MAX_OPERAND_FIELDS = 8 };

struct opcode {
  uint16_t operation;
  uint8_t forms;    // bit N is set if the row is for form N
  uint8_t mnemonic; // enum mnemonic
  struct operand_field fields[MAX_OPERAND_FIELDS];
  uint16_t traits;     // enum instruction_trait. With TRAIT_UNIFORM, all its registers are the uniform ones.
  uint8_t control;     // enum control_flow
  uint8_t special;     // enum special_operands
  uint8_t layout;      // enum access_layout
  uint8_t generation;  // enum generation
  uint8_t unknown_bit; // selects a form that we do not know; or 0
};

// NULL if the table has no such opcode.
const struct opcode *opcode_find(const struct architecture *architecture, encoding bits);
