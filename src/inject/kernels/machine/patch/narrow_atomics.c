#include "inject/kernels/machine/patch/narrow_atomics.h"

enum { WORD_BYTES = 4, LOW_BITS = WORD_BYTES - 1 };
enum { MOST_STEPS = 3, LOOK_BACK = 256 };
enum { IMMEDIATE_LOP3 = 0x812, BIT_TRUTH_TABLE = 72, AND_OF_FIRST_TWO = 0xC0 };

bool swaps_words(const struct code *code) {
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (instruction->mnemonic != OP_ATOM && instruction->mnemonic != OP_ATOMG) continue;
    struct memory_access access;
    if (memory_access_of(code->architecture, instruction, &access) && access.is_compare_and_swap &&
        access.size == WORD_BYTES)
      return true;
  }
  return false;
}

// The nearest instruction before `index` in the text that writes the register, or `index` if there is none.
static uint32_t last_writer(const struct code *code, uint32_t index, unsigned number) {
  for (uint32_t back = 1; back <= index && back <= LOOK_BACK; back++) {
    struct register_set writes = instruction_writes(&code->instructions[index - back]);
    if (register_set_has(&writes, FILE_GENERAL, number)) return index - back;
  }
  return index;
}

// Either `address & ~3`, or the `address & 2` that is then subtracted.
static bool separates_low_bits(encoding bits) {
  if (encoding_field(bits, BIT_OPCODE, 12) != IMMEDIATE_LOP3 ||
      encoding_field(bits, BIT_TRUTH_TABLE, 8) != AND_OF_FIRST_TWO)
    return false;
  uint32_t mask = (uint32_t)encoding_field(bits, BIT_RB, 32);
  bool keeps_the_rest = (mask | LOW_BITS) == UINT32_MAX && mask != UINT32_MAX;
  return keeps_the_rest || mask == 2 || mask == LOW_BITS;
}

// Whether it only moves or adds, so that its sources count in bytes as its result does.
static bool passes_bytes_on(const struct instruction *instruction) {
  if (instruction->mnemonic == OP_MOV || instruction->mnemonic == OP_IADD3) return true;
  return instruction->mnemonic == OP_IMAD && encoding_field(instruction->bits, BIT_RA, 8) == RZ;
}

// NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it
static bool is_rounded(const struct code *code, uint32_t index, unsigned number, unsigned steps) {
  uint32_t writer = last_writer(code, index, number);
  if (writer == index) return false;
  const struct instruction *instruction = &code->instructions[writer];
  if (separates_low_bits(instruction->bits)) return true;
  if (!steps || !passes_bytes_on(instruction)) return false;
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    bool is_source = operand->role != ROLE_RESULT && operand->file == FILE_GENERAL;
    if (is_source && is_rounded(code, writer, operand->first, steps - 1)) return true;
  }
  return false;
}

bool is_to_enclosing_word(const struct code *code, uint32_t index, const struct memory_access *access) {
  unsigned base = access->sides[0].address.base;
  return access->size == WORD_BYTES && base != RZ && is_rounded(code, index, base, MOST_STEPS);
}
