#include "inject/kernels/machine/routines/stub_encoders.h"

enum {
  OPCODE_MOVE_TO_UNIFORM = 0x2CA,
  OPCODE_AMPERES_MOVE_TO_UNIFORM = 0x3C2,
  OPCODE_STORE_SHARED = 0x388,
  OPCODE_SAVE_BARRIER = 0x355,
  OPCODE_RESTORE_BARRIER = 0x356,
  OPCODE_READ_COUNTER = 0x805,
  OPCODE_VOTE = 0x806,
  OPCODE_SHIFT_ADD_IMMEDIATE = 0x811,
  OPCODE_UNIFORM_VOTE = 0x886,
  OPCODE_REJOIN = 0x941,
  OPCODE_PREPARE_REJOIN = 0x945,
  OPCODE_ABSOLUTE_ADDRESS = 0x94E,
  OPCODE_LOAD_SHARED = 0x984,
  OPCODE_BLOCK_BARRIER = 0xB1D,
};
enum { BIT_VOTE_ANY = 72, BIT_SHIFT_COUNT = 75, BIT_SHIFT_HIGH = 80, BIT_CLEAR_BARRIER = 84 };
enum { BIT_SPECIAL_REGISTER = 72, SPECIAL_LOWER_LANES = 0x39, SPECIAL_CLOCK = 0x50 };
enum { BIT_ACCESS_SIZE = 73, SIZE_OF_4_BYTES = 4, SIZE_OF_16_BYTES = 6 };
enum { BIT_DEFER_BLOCKING = 80 };
enum { NEGATED = 8 };

bool loads_stack_pointer(const struct instruction *instruction) {
  struct register_set written = instruction_writes(instruction);
  struct constant_operand constant;
  return register_set_has(&written, FILE_GENERAL, STACK_POINTER) &&
         instruction_constant(instruction, &constant) && constant.bank == DRIVER_BANK &&
         constant.offset == DRIVER_STACK_TOP;
}

encoding opcode_bits(unsigned opcode) { return encoding_with_field(opcode, BIT_GUARD, 4, PT); }

encoding scheduled(encoding bits, unsigned stall, uint8_t wait_mask) {
  bits = encoding_with_field(bits, BIT_STALL, 4, stall);
  bits = encoding_with_field(bits, BIT_NO_YIELD, 1, 0);
  bits = encoding_with_field(bits, BIT_WRITE_SCOREBOARD, 3, NO_SCOREBOARD);
  bits = encoding_with_field(bits, BIT_READ_SCOREBOARD, 3, NO_SCOREBOARD);
  bits = encoding_with_field(bits, BIT_WAIT_MASK, 6, wait_mask);
  return encoding_with_field(bits, BIT_REUSE, 4, 0);
}

static encoding with_condition(encoding bits, struct predicate condition) {
  return encoding_with_field(bits, BIT_PREDICATE_IN, 4,
                             condition.number | (condition.is_negated ? NEGATED : 0));
}

static void emit_wait(struct emitter *emitter) {
  emit_scheduled(emitter, scheduled(opcode_bits(OPCODE_NOP), LONGEST_STALL, ALL_SCOREBOARDS));
}

// For an instruction whose latency the emitter does not know. The scoreboard is that of the field at this
// bit.
static void emit_and_wait(struct emitter *emitter, encoding bits, unsigned scoreboard_bit) {
  emit_scheduled(emitter, encoding_with_field(scheduled(bits, LONGEST_STALL, 0), scoreboard_bit, 3, 0));
  emit_wait(emitter);
}

// A matrix instruction has no scoreboard, and takes up to about 35 cycles.
void emit_drain(struct emitter *emitter) {
  enum { WAITS = 4 };
  for (unsigned i = 0; i < WAITS; i++) emit_wait(emitter);
}

static encoding barrier_instruction(unsigned opcode, unsigned barrier) {
  return with_condition(encoding_with_field(opcode_bits(opcode), BIT_RD, 4, barrier), ALWAYS);
}

void emit_prepare_rejoin(struct emitter *emitter, unsigned barrier, struct label after) {
  emit_encoded_to(emitter, barrier_instruction(OPCODE_PREPARE_REJOIN, barrier), after);
}

void emit_rejoin(struct emitter *emitter, unsigned barrier) {
  emit_scheduled(emitter, scheduled(barrier_instruction(OPCODE_REJOIN, barrier), LONGEST_STALL, 0));
}

void emit_save_barrier(struct emitter *emitter, unsigned result, unsigned barrier) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_SAVE_BARRIER), BIT_RD, 8, result);
  bits = encoding_with_field(bits, BIT_RA, 6, barrier);
  emit_and_wait(emitter, encoding_with_field(bits, BIT_CLEAR_BARRIER, 1, 1), BIT_WRITE_SCOREBOARD);
}

void emit_restore_barrier(struct emitter *emitter, unsigned barrier, unsigned saved) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_RESTORE_BARRIER), BIT_RA, 6, barrier);
  emit_and_wait(emitter, encoding_with_field(bits, BIT_RB, 8, saved), BIT_READ_SCOREBOARD);
}

// Its latency is fixed on sm_90, and variable before.
void emit_move_to_uniform(struct emitter *emitter, unsigned uniform, unsigned source) {
  bool is_hopper = emitter_architecture(emitter)->has_hopper_encodings;
  encoding bits = opcode_bits(is_hopper ? OPCODE_MOVE_TO_UNIFORM : OPCODE_AMPERES_MOVE_TO_UNIFORM);
  bits = encoding_with_field(bits, BIT_RD, 6, uniform);
  bits = encoding_with_field(bits, BIT_RA, 8, source);
  bits = encoding_with_field(bits, BIT_PREDICATE_OUT, 3, PT);
  if (is_hopper)
    emit_scheduled(emitter, scheduled(bits, LONGEST_STALL, 0));
  else
    emit_and_wait(emitter, bits, BIT_WRITE_SCOREBOARD);
}

void emit_move_to_uniform_predicate(struct emitter *emitter, unsigned uniform_predicate, unsigned predicate) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_UNIFORM_VOTE), BIT_RD, 6, URZ);
  bits = encoding_with_field(bits, BIT_VOTE_ANY, 1, 1);
  bits = encoding_with_field(bits, BIT_PREDICATE_OUT, 3, uniform_predicate);
  emit_scheduled(emitter, scheduled(with_condition(bits, if_set(predicate)), LONGEST_STALL, 0));
}

static void emit_ballot(struct emitter *emitter, unsigned result, struct predicate condition) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_VOTE), BIT_RD, 8, result);
  bits = encoding_with_field(bits, BIT_VOTE_ANY, 1, 1);
  bits = encoding_with_field(bits, BIT_PREDICATE_OUT, 3, PT);
  emit_encoded(emitter, with_condition(bits, condition));
}

void emit_elect(struct emitter *emitter, unsigned first, struct predicate condition, unsigned pair) {
  emit_read_special(emitter, pair + 1, SPECIAL_LOWER_LANES);
  emit_ballot(emitter, pair, condition);
  emit_and(emitter, pair, pair, in_register(pair + 1));
  emit_compare_and(emitter, first, pair, COMPARE_EQUAL, immediate(0), condition);
}

void emit_absolute_address(struct emitter *emitter, unsigned result_pair, struct label label) {
  emit_encoded_to(emitter, encoding_with_field(opcode_bits(OPCODE_ABSOLUTE_ADDRESS), BIT_RD, 8, result_pair),
                  label);
}

void emit_read_clock(struct emitter *emitter, unsigned result) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_READ_COUNTER), BIT_RD, 8, result);
  emit_encoded(emitter, encoding_with_field(bits, BIT_SPECIAL_REGISTER, 8, SPECIAL_CLOCK));
}

void emit_load_shared_word(struct emitter *emitter, unsigned result, unsigned address) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_LOAD_SHARED), BIT_RD, 8, result);
  bits = encoding_with_field(bits, BIT_RA, 8, address);
  emit_encoded(emitter, encoding_with_field(bits, BIT_ACCESS_SIZE, 3, SIZE_OF_4_BYTES));
}

void emit_store_shared_vector(struct emitter *emitter, unsigned address, unsigned data) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_STORE_SHARED), BIT_RA, 8, address);
  bits = encoding_with_field(bits, BIT_RB, 8, data);
  emit_encoded(emitter, encoding_with_field(bits, BIT_ACCESS_SIZE, 3, SIZE_OF_16_BYTES));
}

void emit_block_barrier(struct emitter *emitter) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_BLOCK_BARRIER), BIT_DEFER_BLOCKING, 1, 1);
  emit_scheduled(emitter, scheduled(bits, LONGEST_STALL, 0));
}

// LEA adds its immediate to one half of c:a << count.
static void emit_shift_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b,
                           bool is_high) {
  encoding bits = encoding_with_field(opcode_bits(OPCODE_SHIFT_ADD_IMMEDIATE), BIT_RD, 8, result);
  bits = encoding_with_field(bits, BIT_RA, 8, a);
  bits = encoding_with_field(bits, BIT_RB, 32, b);
  bits = encoding_with_field(bits, BIT_RC, 8, RZ);
  bits = encoding_with_field(bits, BIT_SHIFT_COUNT, 5, count);
  bits = encoding_with_field(bits, BIT_SHIFT_HIGH, 1, is_high);
  bits = encoding_with_field(bits, BIT_PREDICATE_OUT, 3, PT);
  emit_encoded(emitter, with_condition(bits, NEVER));
}

void emit_shift_left_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b) {
  emit_shift_add(emitter, result, a, count, b, false);
}

void emit_shift_right_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b) {
  emit_shift_add(emitter, result, a, 32 - count, b, true);
}
