#include "inject/kernels/machine/isa/instruction.h"

#include "inject/kernels/machine/isa/operands.h"

// A distance counts from the next instruction. Where it is kept depends on the instruction.
enum distance_field {
  DISTANCE_SPLIT,   // in words of 4 bytes: the low 8 bits at BIT_RD and the rest from bit 34
  DISTANCE_WHOLE,   // in words, from bit 34
  DISTANCE_SHORT,   // the same in 30 bits, for BSSY
  DISTANCE_IN_BYTES // from bit 24, for LEPC
};

static enum distance_field distance_field_of(const struct architecture *architecture,
                                             enum mnemonic mnemonic) {
  if (mnemonic == OP_BSSY) return DISTANCE_SHORT;
  if (mnemonic == OP_LEPC) return DISTANCE_IN_BYTES;
  return architecture->has_hopper_encodings ? DISTANCE_SPLIT : DISTANCE_WHOLE;
}

static int64_t distance_of(encoding bits, enum distance_field field) {
  switch (field) {
  case DISTANCE_SPLIT:
    return 4 * (encoding_signed_field(bits, 34, 48) * 256 + (int64_t)encoding_field(bits, BIT_RD, 8));
  case DISTANCE_WHOLE: return 4 * encoding_signed_field(bits, 34, 48);
  case DISTANCE_SHORT: return 4 * encoding_signed_field(bits, 34, 30);
  default: return encoding_signed_field(bits, 24, 58);
  }
}

encoding instruction_retarget(const struct architecture *architecture, encoding bits, uint64_t offset,
                              uint64_t target) {
  uint64_t distance = target - offset - INSTRUCTION_BYTES;
  switch (distance_field_of(architecture, opcode_find(architecture, bits)->mnemonic)) {
  case DISTANCE_SPLIT:
    return encoding_with_field(encoding_with_field(bits, BIT_RD, 8, distance >> 2), 34, 48, distance >> 10);
  case DISTANCE_WHOLE: return encoding_with_field(bits, 34, 48, distance >> 2);
  case DISTANCE_SHORT: return encoding_with_field(bits, 34, 30, distance >> 2);
  default: return encoding_with_field(bits, 24, 58, distance);
  }
}

static bool has_further_condition(const struct instruction *instruction) {
  // BRA.DIV and BRA.CONV depend on whether the warp has diverged.
  if (instruction->mnemonic == OP_BRA && encoding_field(instruction->bits, 32, 2) != 0) return true;
  return encoding_field(instruction->bits, BIT_PREDICATE_IN, 4) != PT;
}

bool instruction_leaves_if_guard_holds(const struct instruction *instruction) {
  enum mnemonic mnemonic = instruction->mnemonic;
  return (mnemonic == OP_BRA || mnemonic == OP_RET || mnemonic == OP_EXIT) &&
         !has_further_condition(instruction);
}

static void decode_control(struct instruction *instruction, const struct architecture *architecture,
                           uint64_t offset) {
  encoding bits = instruction->bits;
  // WARPSYNC.COLLECTIVE names the end of the instructions that it covers.
  if (instruction->mnemonic == OP_WARPSYNC && architecture->has_hopper_encodings && bit_is_set(bits, 86)) {
    instruction->control = CONTROL_BRANCH;
    instruction->traits |= TRAIT_HAS_TARGET | TRAIT_CONDITIONAL;
  }
  // A call that adds a uniform register to its distance is one through a pointer.
  if (instruction->control == CONTROL_CALL && bit_is_set(bits, BIT_HAS_UNIFORM)) {
    instruction->control = CONTROL_OUTSIDE_CALL;
    instruction->traits = TRAIT_POSITION_DEPENDENT;
  }
  if (instruction->traits & TRAIT_HAS_TARGET) {
    instruction->traits |= TRAIT_POSITION_DEPENDENT;
    instruction->target = (int64_t)offset + INSTRUCTION_BYTES +
                          distance_of(bits, distance_field_of(architecture, instruction->mnemonic));
  }
  if (instruction->control != CONTROL_NEXT &&
      (!predicate_is_always_true(instruction->guard) || has_further_condition(instruction)))
    instruction->traits |= TRAIT_CONDITIONAL;
}

static bool decode_operands(struct instruction *instruction, const struct architecture *architecture,
                            const struct opcode *opcode) {
  unsigned access_width = 0;
  if (opcode->layout != LAYOUT_NONE) {
    instruction->traits |= TRAIT_ACCESSES_MEMORY | TRAIT_VARIABLE_LATENCY;
    if (!operands_add_access(instruction, architecture, opcode, &access_width)) return false;
  }
  operands_add_fields(instruction, opcode, access_width);
  return opcode->special == SPECIAL_NONE || operands_add_special(instruction, architecture, opcode);
}

bool instruction_decode(const struct architecture *architecture, encoding bits, uint64_t offset,
                        struct instruction *instruction) {
  *instruction = (struct instruction){.bits = bits};
  const struct opcode *opcode = opcode_find(architecture, bits);
  if (!opcode || (opcode->unknown_bit && bit_is_set(bits, opcode->unknown_bit))) return false;
  instruction->mnemonic = opcode->mnemonic;
  instruction->control = opcode->control;
  instruction->traits = opcode->traits;
  if (opcode->traits & TRAIT_DOUBLE_PRECISION && architecture->has_slow_doubles)
    instruction->traits |= TRAIT_VARIABLE_LATENCY;
  instruction->guard = (struct predicate){.number = (uint8_t)encoding_field(bits, BIT_GUARD, 3),
                                          .is_negated = bit_is_set(bits, BIT_GUARD + 3),
                                          .is_uniform = opcode->traits & TRAIT_UNIFORM};
  if (!decode_operands(instruction, architecture, opcode)) {
    *instruction = (struct instruction){.bits = bits};
    return false;
  }
  decode_control(instruction, architecture, offset);
  return true;
}

bool instruction_takes_scoreboards(const struct instruction *instruction) {
  if (instruction->control != CONTROL_NEXT || instruction->traits & TRAIT_MATRIX_PRODUCT) return false;
  // WARPSYNC is an illegal instruction with one.
  if (instruction->traits & TRAIT_SYNCHRONISES) return false;
  return instruction->traits & TRAIT_VARIABLE_LATENCY && instruction->operand_count > 0;
}

struct register_set instruction_reads(const struct instruction *instruction) {
  struct register_set set = {0};
  struct predicate guard = instruction->guard;
  if (guard.number != PT) register_set_add(&set, predicate_file(guard), guard.number);
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role != ROLE_RESULT) register_set_add_operand(&set, operand);
  return set;
}

struct register_set instruction_writes(const struct instruction *instruction) {
  struct register_set set = {0};
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role == ROLE_RESULT) register_set_add_operand(&set, operand);
  return set;
}

// The size of the source that bits 32 to 63 hold, in an instruction whose form makes that a constant.
static unsigned constant_source_size(const struct opcode *opcode, encoding bits) {
  unsigned varying_source = form_of(bits) == FORM_CONSTANT_C ? AT_SOURCE_C : AT_SOURCE_B;
  for (unsigned i = 0; i < MAX_OPERAND_FIELDS; i++) {
    const struct operand_field *field = &opcode->fields[i];
    if (field->at == varying_source || field->at == AT_LAST_SOURCE)
      return 4 * operand_field_width(field, bits, 0);
  }
  return 0;
}

bool instruction_constant(const struct instruction *instruction, struct constant_operand *constant) {
  encoding bits = instruction->bits;
  if (form_of(bits) != FORM_CONSTANT_B && form_of(bits) != FORM_CONSTANT_C) return false;
  // The rows that have constants are alike on all architectures that have them.
  const struct opcode *opcode = opcode_find(architecture_find(90), bits);
  if (!opcode) opcode = opcode_find(architecture_find(80), bits);
  if (!opcode) return false;
  bool is_load = opcode->special == SPECIAL_CONSTANT_LOAD;
  *constant = (struct constant_operand){
      .bank = (uint8_t)encoding_field(bits, 54, 5),
      .size = (uint8_t)(is_load ? plain_access_size(bits) : constant_source_size(opcode, bits)),
      .offset = (int32_t)encoding_field(bits, 38, 16)};
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    enum operand_role role = instruction->operands[i].role;
    constant->is_indexed |= role == ROLE_ADDRESS || (is_load && role != ROLE_RESULT);
  }
  if (is_load && constant->is_indexed) constant->offset = (int32_t)encoding_signed_field(bits, 38, 16);
  if (!is_load) constant->offset &= ~3;
  return constant->size != 0;
}
