// Listing an instruction's operands, for the decoder's own files.
#pragma once

#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/isa/opcodes.h"

// Leaves out RZ, URZ and PT, and what would lie past the file's end.
void operands_add(struct instruction *instruction, enum register_file file, enum operand_role role,
                  unsigned first, unsigned count);

// In registers. `access_width` stands for WIDTH_OF_ACCESS.
unsigned operand_field_width(const struct operand_field *field, encoding bits, unsigned access_width);

// Adds the row's fields.
void operands_add_fields(struct instruction *instruction, const struct opcode *opcode, unsigned access_width);

// Adds the row's special operands. False if their form is unknown.
bool operands_add_special(struct instruction *instruction, const struct architecture *architecture,
                          const struct opcode *opcode);

// Adds the registers of the addresses, and gives the access's width in registers. False if its form is
// unknown.
bool operands_add_access(struct instruction *instruction, const struct architecture *architecture,
                         const struct opcode *opcode, unsigned *access_width);

// The size that most loads and stores give in bits 73 to 75, or 0 if those are invalid.
static inline unsigned plain_access_size(encoding bits) {
  static const uint8_t SIZES[8] = {1, 1, 2, 2, 4, 8, 16, 0};
  return SIZES[encoding_field(bits, 73, 3)];
}
