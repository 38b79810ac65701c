// Each instruction starts from its opcode and the upper word of its plainest form. Mesa's NAK compiler
// documents the fields, and the tests compare every encoder with the disassembler's reading.
#include "inject/kernels/machine/patch/encoders.h"

// Bits 9 to 11 of an arithmetic opcode say which operand is no general register, and what it is.
enum { BIT_FORM = 9, BIT_HAS_UNIFORM = 91, BIT_CONSTANT_OFFSET = 38, BIT_CONSTANT_BANK = 54 };
static const uint8_t FORM_FOR_B[] = {
    [VALUE_REGISTER] = 1, [VALUE_IMMEDIATE] = 4, [VALUE_CONSTANT] = 5, [VALUE_UNIFORM] = 6};
static const uint8_t FORM_FOR_C[] = {
    [VALUE_REGISTER] = 1, [VALUE_IMMEDIATE] = 2, [VALUE_CONSTANT] = 3, [VALUE_UNIFORM] = 7};

enum { BIT_NEGATE_B = 63, BIT_TRUTH_TABLE = 72, BIT_ACCESS_OFFSET = 40, BIT_ACCESS_SIZE = 73 };

static encoding starting_from(unsigned opcode, uint32_t upper) { return (encoding)upper << 64 | opcode; }

static encoding with_register(encoding bits, unsigned first, unsigned number) {
  return encoding_with_field(bits, first, 8, number);
}

static encoding with_predicate(encoding bits, unsigned first, struct predicate predicate) {
  return encoding_with_field(bits, first, 4, predicate.number | (unsigned)predicate.is_negated << 3);
}

static encoding with_predicate_result(encoding bits, unsigned predicate) {
  return encoding_with_field(bits, BIT_PREDICATE_OUT, 3, predicate);
}

static encoding with_value(encoding bits, struct value value) {
  switch (value.kind) {
  case VALUE_REGISTER: return with_register(bits, BIT_RB, value.number);
  case VALUE_IMMEDIATE: return encoding_with_field(bits, BIT_RB, 32, value.number);
  case VALUE_UNIFORM:
    return encoding_with_field(with_register(bits, BIT_RB, value.number), BIT_HAS_UNIFORM, 1, 1);
  case VALUE_CONSTANT: break;
  }
  bits = encoding_with_field(bits, BIT_CONSTANT_OFFSET, 16, value.number);
  return encoding_with_field(bits, BIT_CONSTANT_BANK, 5, value.bank);
}

static encoding with_operands(encoding bits, unsigned result, unsigned a, struct value b) {
  bits = encoding_with_field(bits, BIT_FORM, 3, FORM_FOR_B[b.kind]);
  return with_value(with_register(with_register(bits, BIT_RD, result), BIT_RA, a), b);
}

void emit_move(struct emitter *emitter, unsigned result, struct value value) {
  emit_encoded(emitter, with_operands(starting_from(0x002, 0xf00), result, 0, value));
}

void emit_move_site(struct emitter *emitter, unsigned result, uint32_t value) {
  emit_move(emitter, result, immediate(value));
  emitter_note_site(emitter);
}

static encoding addition(unsigned result, unsigned a, struct value b) {
  return with_operands(starting_from(0x010, 0x07ffe0ff), result, a, b);
}

void emit_add(struct emitter *emitter, unsigned result, unsigned a, struct value b) {
  emit_encoded(emitter, addition(result, a, b));
}

void emit_subtract(struct emitter *emitter, unsigned result, unsigned a, struct value b) {
  if (b.kind == VALUE_IMMEDIATE)
    emit_add(emitter, result, a, immediate(0 - b.number));
  else
    emit_encoded(emitter, encoding_with_field(addition(result, a, b), BIT_NEGATE_B, 1, 1));
}

void emit_add_setting_carry(struct emitter *emitter, unsigned result, unsigned carry_predicate, unsigned a,
                            struct value b) {
  emit_encoded(emitter, with_predicate_result(addition(result, a, b), carry_predicate));
}

void emit_add_with_carry(struct emitter *emitter, unsigned result, unsigned a, struct value b,
                         unsigned carry_predicate) {
  enum { BIT_EXTENDED = 74 };
  encoding bits = encoding_with_field(addition(result, a, b), BIT_EXTENDED, 1, 1);
  emit_encoded(emitter, with_predicate(bits, BIT_PREDICATE_IN, if_set(carry_predicate)));
}

void emit_multiply_add(struct emitter *emitter, unsigned result, unsigned a, struct value b, unsigned c) {
  encoding bits = with_operands(starting_from(0x024, 0x078e0200), result, a, b);
  emit_encoded(emitter, with_register(bits, BIT_RC, c));
}

// An operand C that is no register takes the place of B, and B that of C.
void emit_multiply_add_wide(struct emitter *emitter, unsigned result_pair, unsigned a, unsigned b,
                            struct value c) {
  encoding bits = starting_from(0x025, 0x078e0000);
  if (c.kind == VALUE_REGISTER) {
    emit_encoded(emitter,
                 with_register(with_operands(bits, result_pair, a, in_register(b)), BIT_RC, c.number));
    return;
  }
  bits = with_register(with_operands(bits, result_pair, a, c), BIT_RC, b);
  emit_encoded(emitter, encoding_with_field(bits, BIT_FORM, 3, FORM_FOR_C[c.kind]));
}

void emit_minimum(struct emitter *emitter, unsigned result, unsigned a, struct value b) {
  encoding bits = starting_from(0x017, 0x03800000);
  if (emitter_architecture(emitter)->has_hopper_encodings) bits = starting_from(0x048, 0x03fe0000);
  emit_encoded(emitter, with_operands(bits, result, a, b));
}

void emit_select(struct emitter *emitter, unsigned result, unsigned a, struct value b,
                 struct predicate condition) {
  encoding bits = with_operands(starting_from(0x007, 0), result, a, b);
  emit_encoded(emitter, with_predicate(bits, BIT_PREDICATE_IN, condition));
}

static encoding logic(unsigned result, unsigned a, struct value b, unsigned c, int table) {
  encoding bits = with_register(with_operands(starting_from(0x012, 0x078e0000), result, a, b), BIT_RC, c);
  return encoding_with_field(bits, BIT_TRUTH_TABLE, 8, (uint8_t)table);
}

void emit_logic(struct emitter *emitter, unsigned result, unsigned a, struct value b, unsigned c, int table) {
  emit_encoded(emitter, logic(result, a, b, c, table));
}

void emit_and(struct emitter *emitter, unsigned result, unsigned a, struct value b) {
  emit_logic(emitter, result, a, b, RZ, TABLE_A & TABLE_B);
}

void emit_test_logic_or(struct emitter *emitter, unsigned predicate, unsigned a, struct value b, unsigned c,
                        int table, struct predicate also) {
  encoding bits = with_predicate_result(logic(RZ, a, b, c, table), predicate);
  emit_encoded(emitter, with_predicate(bits, BIT_PREDICATE_IN, also));
}

void emit_test_bits_or(struct emitter *emitter, unsigned predicate, unsigned a, struct value mask,
                       struct predicate also) {
  emit_test_logic_or(emitter, predicate, a, mask, RZ, TABLE_A & TABLE_B, also);
}

// Every shift is of the pair high:low, and keeps one half.
static void emit_shift(struct emitter *emitter, uint32_t kind, unsigned result, unsigned low, unsigned high,
                       struct value count) {
  emit_encoded(emitter,
               with_register(with_operands(starting_from(0x019, kind), result, low, count), BIT_RC, high));
}

void emit_shift_left(struct emitter *emitter, unsigned result, unsigned a, struct value count) {
  emit_shift(emitter, 0x00600, result, a, RZ, count);
}

void emit_shift_right(struct emitter *emitter, unsigned result, unsigned a, struct value count) {
  emit_shift(emitter, 0x11600, result, RZ, a, count);
}

void emit_shift_right_signed(struct emitter *emitter, unsigned result, unsigned a, struct value count) {
  emit_shift(emitter, 0x11400, result, RZ, a, count);
}

void emit_shift_right_wide(struct emitter *emitter, unsigned result, unsigned low, unsigned high,
                           struct value count) {
  emit_shift(emitter, 0x01200, result, low, high, count);
}

static encoding comparing(unsigned predicate, unsigned a, int comparison, struct value b,
                          struct predicate also) {
  enum { BIT_SIGNED = 73, BIT_COMPARISON = 76 };
  encoding bits = with_predicate_result(with_operands(starting_from(0x00c, 0x00700070), 0, a, b), predicate);
  bits = encoding_with_field(bits, BIT_SIGNED, 1, (comparison & COMPARE_SIGNED) != 0);
  bits = encoding_with_field(bits, BIT_COMPARISON, 3, (unsigned)comparison);
  return with_predicate(bits, BIT_PREDICATE_IN, also);
}

void emit_compare_and(struct emitter *emitter, unsigned predicate, unsigned a, int comparison, struct value b,
                      struct predicate also) {
  emit_encoded(emitter, comparing(predicate, a, comparison, b, also));
}

void emit_compare_or(struct emitter *emitter, unsigned predicate, unsigned a, int comparison, struct value b,
                     struct predicate also) {
  enum { BIT_OR = 74 };
  emit_encoded(emitter, encoding_with_field(comparing(predicate, a, comparison, b, also), BIT_OR, 1, 1));
}

void emit_predicate_logic(struct emitter *emitter, unsigned predicate, struct predicate a, struct predicate b,
                          struct predicate c, int table) {
  enum { BIT_TABLE_LOW = 64, BIT_C_IS_UNIFORM = 67, BIT_C = 68, BIT_B = 77 };
  encoding bits = with_predicate_result(starting_from(0x81c, 0x00700000), predicate);
  bits = with_predicate(with_predicate(with_predicate(bits, BIT_PREDICATE_IN, a), BIT_B, b), BIT_C, c);
  bits = encoding_with_field(bits, BIT_C_IS_UNIFORM, 1, c.is_uniform);
  bits = encoding_with_field(bits, BIT_TABLE_LOW, 3, (uint8_t)table);
  emit_encoded(emitter, encoding_with_field(bits, BIT_TRUTH_TABLE, 5, (uint8_t)table >> 3));
}

void emit_set_predicate(struct emitter *emitter, unsigned predicate, struct predicate condition) {
  emit_predicate_logic(emitter, predicate, ALWAYS, ALWAYS, condition, TABLE_A & TABLE_B & TABLE_C);
}

void emit_vote_any(struct emitter *emitter, unsigned predicate, struct predicate condition) {
  encoding bits = with_predicate_result(with_register(starting_from(0x806, 0x100), BIT_RD, RZ), predicate);
  emit_encoded(emitter, with_predicate(bits, BIT_PREDICATE_IN, condition));
}

void emit_read_neighbour(struct emitter *emitter, unsigned result, unsigned source, unsigned lane_bits) {
  enum { BUTTERFLY_IN_WHOLE_WARP = 0x0c001f00, BIT_LANE = 53 };
  encoding bits = encoding_with_field(starting_from(0xf89, 0xe0000), BIT_RB, 32, BUTTERFLY_IN_WHOLE_WARP);
  bits = with_register(with_register(bits, BIT_RD, result), BIT_RA, source);
  emit_encoded(emitter, encoding_with_field(bits, BIT_LANE, 5, lane_bits));
}

void emit_save_predicates(struct emitter *emitter, unsigned result, uint8_t mask) {
  emit_encoded(emitter, with_operands(starting_from(0x003, 0), result, RZ, immediate(mask)));
}

void emit_restore_predicates(struct emitter *emitter, unsigned saved, uint8_t mask) {
  emit_encoded(emitter, with_operands(starting_from(0x004, 0), 0, saved, immediate(mask)));
}

void emit_read_special(struct emitter *emitter, unsigned result, unsigned special) {
  emit_encoded(emitter, with_register(starting_from(0x919, special << 8), BIT_RD, result));
}

void emit_is_in_space(struct emitter *emitter, unsigned predicate, unsigned address_pair,
                      enum address_space space) {
  encoding bits = starting_from(0x3aa, 0x100 | (unsigned)space << 9);
  bits = with_register(with_register(bits, BIT_RD, RZ), BIT_RA, address_pair);
  emit_encoded(emitter, with_predicate_result(bits, predicate));
}

static encoding with_access(encoding bits, unsigned address, int32_t offset, unsigned bytes) {
  static const uint8_t SIZE_CODES[] = {[1] = 0, [2] = 2, [4] = 4, [8] = 5, [16] = 6};
  bits = encoding_with_field(with_register(bits, BIT_RA, address), BIT_ACCESS_OFFSET, 24, (uint32_t)offset);
  return encoding_with_field(bits, BIT_ACCESS_SIZE, 3, SIZE_CODES[bytes]);
}

// Global accesses use the forms that have no descriptor, which would need a pair of uniform registers.
enum { STRONG_ON_THIS_GPU = 0xe000 };

void emit_load_global(struct emitter *emitter, unsigned result, unsigned bytes, unsigned address_pair,
                      int32_t offset, enum freshness freshness) {
  encoding bits = starting_from(0x381, 0x1e0100 | (freshness == FRESH ? STRONG_ON_THIS_GPU : 0));
  emit_encoded(emitter, with_register(with_access(bits, address_pair, offset, bytes), BIT_RD, result));
}

void emit_load_global_indexed(struct emitter *emitter, unsigned result, unsigned bytes, unsigned uniform_pair,
                              unsigned index) {
  encoding bits = with_value(starting_from(0x981, 0x1e0100), in_uniform(uniform_pair));
  emit_encoded(emitter, with_register(with_access(bits, index, 0, bytes), BIT_RD, result));
}

void emit_load_constant_pair(struct emitter *emitter, unsigned uniform_pair, struct value constant) {
  emit_encoded(emitter,
               with_register(with_value(starting_from(0xab9, 0xa00), constant), BIT_RD, uniform_pair));
}

void emit_store_global(struct emitter *emitter, unsigned address_pair, int32_t offset, unsigned data,
                       unsigned bytes) {
  encoding bits = with_access(starting_from(0x386, 0x100100), address_pair, offset, bytes);
  emit_encoded(emitter, with_register(bits, BIT_RB, data));
}

void emit_or_global(struct emitter *emitter, unsigned address_pair, int32_t offset, unsigned data) {
  encoding bits = with_register(starting_from(0x98e, 0x03100100 | STRONG_ON_THIS_GPU), BIT_RA, address_pair);
  bits = encoding_with_field(bits, BIT_ACCESS_OFFSET, 24, (uint32_t)offset);
  emit_encoded(emitter, with_register(bits, BIT_RB, data));
}

void emit_load_stack(struct emitter *emitter, unsigned result, unsigned bytes, int32_t offset) {
  encoding bits = with_access(starting_from(0x983, 0x100000), STACK_POINTER, offset, bytes);
  emit_encoded(emitter, with_register(bits, BIT_RD, result));
}

void emit_store_stack(struct emitter *emitter, int32_t offset, unsigned data, unsigned bytes) {
  encoding bits = with_access(starting_from(0x387, 0x100000), STACK_POINTER, offset, bytes);
  emit_encoded(emitter, with_register(bits, BIT_RB, data));
}

void emit_nothing(struct emitter *emitter) { emit_encoded(emitter, starting_from(0x918, 0)); }

void emit_branch(struct emitter *emitter, struct predicate condition, struct label target) {
  emitter_guard_next(emitter, condition);
  emit_encoded_to(emitter, starting_from(0x947, 0x03800000), target);
}

void emit_branch_if_any(struct emitter *emitter, struct predicate condition, unsigned predicate,
                        struct label target) {
  if (emitter_architecture(emitter)->has_hopper_encodings) { // BRA.U.ANY takes the vote itself
    emitter_guard_next(emitter, condition);
    emit_encoded_to(emitter, encoding_with_field(starting_from(0x947, 0x03900000), BIT_RB, 2, 1), target);
    return;
  }
  emit_vote_any(emitter, predicate, condition);
  emit_branch(emitter, if_set(predicate), target);
}

void emit_branch_if_none(struct emitter *emitter, struct predicate condition, unsigned predicate,
                         struct label target) {
  emit_vote_any(emitter, predicate, condition);
  emit_branch(emitter, negation_of(if_set(predicate)), target);
}

void emit_call(struct emitter *emitter, struct label target, unsigned return_pair) {
  struct label after = emitter_new_label(emitter);
  emit_encoded_with_offset(emitter, with_operands(starting_from(0x002, 0xf00), return_pair, 0, immediate(0)),
                           after);
  emit_move(emitter, return_pair + 1, in_register(RZ));
  emit_encoded_to(emitter, starting_from(0x944, 0x03c00000), target);
  emitter_place_label(emitter, after);
}

// The return address is counted from the instruction's target, which is the start of the text.
void emit_return(struct emitter *emitter, unsigned return_pair) {
  encoding bits = with_register(starting_from(0x950, 0x03c00000), BIT_RA, return_pair);
  emit_encoded_to(emitter, bits, emitter_label_at(emitter, 0));
}
