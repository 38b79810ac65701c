#include "inject/kernels/machine/isa/opcodes.h"

#include <pthread.h>

#include "base/invariant.h"
#include "base/memory.h"

// The words in which opcodes.def is written.
// clang-format off
#define FORM(number) (1 << (number))
#define FORMS_B (FORM(FORM_REGISTERS) | FORM(FORM_IMMEDIATE_B) | FORM(FORM_CONSTANT_B) | FORM(FORM_UNIFORM_B))
#define FORMS_C (FORM(FORM_REGISTERS) | FORM(FORM_IMMEDIATE_C) | FORM(FORM_CONSTANT_C) | FORM(FORM_UNIFORM_C))
#define FORMS_BC (FORMS_B | FORMS_C)
#define UNIFORM_FORMS (FORM(FORM_REGISTERS) | FORM(FORM_IMMEDIATE_B) | FORM(FORM_IMMEDIATE_C))

// A width is a number, or one of these.
#define IF_FIELD(at, bits, value, then, otherwise) then, at, bits, value, otherwise
#define IF_BIT(bit, then, otherwise) IF_FIELD(bit, 1, 1, then, otherwise)
#define SIZED WIDTH_OF_ACCESS

#define FIELD(place, register_file, operand_role, ...) {place, register_file, operand_role, __VA_ARGS__}
#define D(...) FIELD(BIT_RD, FILE_GENERAL, ROLE_RESULT, __VA_ARGS__)
#define A(...) FIELD(BIT_RA, FILE_GENERAL, ROLE_SOURCE_A, __VA_ARGS__)
#define B(...) FIELD(AT_SOURCE_B, FILE_GENERAL, ROLE_SOURCE_B, __VA_ARGS__)
#define C(...) FIELD(AT_SOURCE_C, FILE_GENERAL, ROLE_SOURCE_C, __VA_ARGS__)
#define LAST(...) FIELD(AT_LAST_SOURCE, FILE_GENERAL, ROLE_SOURCE_B, __VA_ARGS__)
#define READS(at, ...) FIELD(at, FILE_GENERAL, ROLE_OTHER, __VA_ARGS__)
#define DATA(at, ...) FIELD(at, FILE_GENERAL, ROLE_DATA, __VA_ARGS__)
#define READS_UNIFORM(at, ...) FIELD(at, FILE_UNIFORM, ROLE_OTHER, __VA_ARGS__)
#define UNIFORM_D FIELD(BIT_RD, FILE_UNIFORM, ROLE_RESULT, 1)
#define CONDITION(at, ...) FIELD(at, FILE_PREDICATE, ROLE_CONDITION, __VA_ARGS__)
#define P_IN CONDITION(BIT_PREDICATE_IN, 1)
#define P_OUT FIELD(BIT_PREDICATE_OUT, FILE_PREDICATE, ROLE_RESULT, 1)
#define P_OUT_2 FIELD(BIT_PREDICATE_OUT_2, FILE_PREDICATE, ROLE_RESULT, 1)
#define CARRY_IN(at) CONDITION(at, IF_BIT(74, 1, 0))
#define UPDATES_BARRIER FIELD(BIT_RD, FILE_BARRIER, ROLE_OTHER, 1), FIELD(BIT_RD, FILE_BARRIER, ROLE_RESULT, 1)
#define CONVERTS D(IF_FIELD(75, 2, 3, 2, 1)), LAST(IF_FIELD(84, 2, 3, 2, 1))
#define NO_OPERANDS {0}

#define SLOW TRAIT_VARIABLE_LATENCY
#define ACROSS_LANES TRAIT_READS_OTHER_LANES
#define PRODUCT (TRAIT_MATRIX_PRODUCT | ACROSS_LANES | SLOW)
#define AT_MOST TRAIT_MAY_READ_FEWER
#define AMPERE .generation = ONLY_AMPERE
#define HOPPER .generation = ONLY_HOPPER
// clang-format on

// Rows leave out what does not apply to them.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct opcode OPCODES[] = {
#include "inject/kernels/machine/isa/opcodes.def"
};

enum { OPCODE_COUNT = 1 << 12 };

// For each opcode, one more than the number of its row; without and with Hopper's encodings.
static uint16_t row_numbers[2][OPCODE_COUNT];
static pthread_once_t rows_are_numbered = PTHREAD_ONCE_INIT;

static void number_row(uint16_t numbers[OPCODE_COUNT], size_t row) {
  for (unsigned form = 0; form < 8; form++) {
    if (!(OPCODES[row].forms & FORM(form))) continue;
    unsigned opcode = form << BIT_FORM | OPCODES[row].operation;
    ASSERT(numbers[opcode] == 0);
    numbers[opcode] = (uint16_t)(row + 1);
  }
}

static void number_rows(void) {
  for (size_t row = 0; row < COUNT_OF(OPCODES); row++) {
    if (OPCODES[row].generation != ONLY_HOPPER) number_row(row_numbers[false], row);
    if (OPCODES[row].generation != ONLY_AMPERE) number_row(row_numbers[true], row);
  }
}

const struct opcode *opcode_find(const struct architecture *architecture, encoding bits) {
  pthread_once(&rows_are_numbered, number_rows);
  unsigned number = row_numbers[architecture->has_hopper_encodings][encoding_field(bits, BIT_OPCODE, 12)];
  return number ? &OPCODES[number - 1] : NULL;
}

const char *mnemonic_name(enum mnemonic mnemonic) {
  static const char *const NAMES[OP_COUNT] = {
      "unknown",
#define MNEMONIC(name) #name,
#include "inject/kernels/machine/isa/mnemonics.def"
#undef MNEMONIC
  };
  return NAMES[mnemonic];
}
