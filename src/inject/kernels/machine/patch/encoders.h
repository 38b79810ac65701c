// The instructions that we add to machine code, for every architecture in the table. The result comes first,
// as in the disassembler's listing. An `unsigned` is a general register or RZ, unless its name says
// otherwise. A pair is named by its even register.
#pragma once

#include "inject/kernels/machine/patch/emitter.h"

// The one operand of an instruction that need not be a general register.
enum value_kind { VALUE_REGISTER, VALUE_IMMEDIATE, VALUE_CONSTANT, VALUE_UNIFORM };
struct value {
  enum value_kind kind;
  uint32_t number; // the register, the immediate, or the offset in the bank
  uint32_t bank;
};

static inline struct value in_register(unsigned number) { return (struct value){VALUE_REGISTER, number, 0}; }
static inline struct value in_uniform(unsigned number) { return (struct value){VALUE_UNIFORM, number, 0}; }
static inline struct value immediate(uint32_t bits) { return (struct value){VALUE_IMMEDIATE, bits, 0}; }
static inline struct value in_constant(uint32_t bank, uint32_t offset) {
  return (struct value){VALUE_CONSTANT, offset, bank};
}

#define ALWAYS ((struct predicate){.number = PT})
#define NEVER ((struct predicate){.number = PT, .is_negated = true})

static inline struct predicate if_set(unsigned number) {
  return (struct predicate){.number = (uint8_t)number};
}
static inline struct predicate negation_of(struct predicate predicate) {
  predicate.is_negated = !predicate.is_negated;
  return predicate;
}

// A truth table is an expression of these, such as TABLE_A & ~TABLE_B.
enum { TABLE_A = 0xF0, TABLE_B = 0xCC, TABLE_C = 0xAA };

// Arithmetic is on 32 bits without a sign.
void emit_move(struct emitter *emitter, unsigned result, struct value value);
// For a value that has a site's number in its low bits.
void emit_move_site(struct emitter *emitter, unsigned result, uint32_t value);
void emit_add(struct emitter *emitter, unsigned result, unsigned a, struct value b);
void emit_subtract(struct emitter *emitter, unsigned result, unsigned a, struct value b);
void emit_add_setting_carry(struct emitter *emitter, unsigned result, unsigned carry_predicate, unsigned a,
                            struct value b);
void emit_add_with_carry(struct emitter *emitter, unsigned result, unsigned a, struct value b,
                         unsigned carry_predicate);
// a * b + c
void emit_multiply_add(struct emitter *emitter, unsigned result, unsigned a, struct value b, unsigned c);
// a * b + c, of 64 bits, where c is a pair of registers or of constants, or RZ.
void emit_multiply_add_wide(struct emitter *emitter, unsigned result_pair, unsigned a, unsigned b,
                            struct value c);
void emit_minimum(struct emitter *emitter, unsigned result, unsigned a, struct value b);
// condition ? a : b
void emit_select(struct emitter *emitter, unsigned result, unsigned a, struct value b,
                 struct predicate condition);

void emit_logic(struct emitter *emitter, unsigned result, unsigned a, struct value b, unsigned c, int table);
void emit_and(struct emitter *emitter, unsigned result, unsigned a, struct value b);
void emit_shift_left(struct emitter *emitter, unsigned result, unsigned a, struct value count);
void emit_shift_right(struct emitter *emitter, unsigned result, unsigned a, struct value count);
void emit_shift_right_signed(struct emitter *emitter, unsigned result, unsigned a, struct value count);
// The low word of high:low >> count.
void emit_shift_right_wide(struct emitter *emitter, unsigned result, unsigned low, unsigned high,
                           struct value count);

// A comparison may be given COMPARE_SIGNED as well.
enum comparison {
  COMPARE_LESS = 1,
  COMPARE_EQUAL,
  COMPARE_AT_MOST,
  COMPARE_GREATER,
  COMPARE_UNEQUAL,
  COMPARE_AT_LEAST,
  COMPARE_SIGNED = 8,
};
// (a compared with b) && also, and (a compared with b) || also. `also` must not be uniform.
void emit_compare_and(struct emitter *emitter, unsigned predicate, unsigned a, int comparison, struct value b,
                      struct predicate also);
void emit_compare_or(struct emitter *emitter, unsigned predicate, unsigned a, int comparison, struct value b,
                     struct predicate also);
// (a & mask) != 0 || also
void emit_test_bits_or(struct emitter *emitter, unsigned predicate, unsigned a, struct value mask,
                       struct predicate also);
// The same for any function of three words.
void emit_test_logic_or(struct emitter *emitter, unsigned predicate, unsigned a, struct value b, unsigned c,
                        int table, struct predicate also);
// Only c may be uniform.
void emit_predicate_logic(struct emitter *emitter, unsigned predicate, struct predicate a, struct predicate b,
                          struct predicate c, int table);
// The condition may be uniform.
void emit_set_predicate(struct emitter *emitter, unsigned predicate, struct predicate condition);
// Whether the condition holds in any of the threads that are running together.
void emit_vote_any(struct emitter *emitter, unsigned predicate, struct predicate condition);

// Reads the register of the lane whose number differs in these bits. If that is not running, the result means
// nothing.
void emit_read_neighbour(struct emitter *emitter, unsigned result, unsigned source, unsigned lane_bits);

// Bit N of the mask, and of the register, stands for predicate N.
void emit_save_predicates(struct emitter *emitter, unsigned result, uint8_t mask);
void emit_restore_predicates(struct emitter *emitter, unsigned saved, uint8_t mask);

// The numbers are those of S2R.
enum special_register { SPECIAL_LANE = 0x00, SPECIAL_SHARED_BYTES = 0x32 };
void emit_read_special(struct emitter *emitter, unsigned result, unsigned special);

// Whether a generic address is in that space. The numbers are those of QSPC.
enum address_space { SPACE_GLOBAL, SPACE_LOCAL, SPACE_SHARED, SPACE_CLUSTER };
void emit_is_in_space(struct emitter *emitter, unsigned predicate, unsigned address_pair,
                      enum address_space space);

// Accesses have 1, 2, 4, 8 or 16 bytes, and an offset of 24 bits with a sign. A load that may be cached can
// miss what other processors have stored since the kernel began.
enum freshness { MAY_BE_CACHED, FRESH };
void emit_load_global(struct emitter *emitter, unsigned result, unsigned bytes, unsigned address_pair,
                      int32_t offset, enum freshness freshness);
// The address is the sum of a uniform pair and a single register.
void emit_load_global_indexed(struct emitter *emitter, unsigned result, unsigned bytes, unsigned uniform_pair,
                              unsigned index);
void emit_load_constant_pair(struct emitter *emitter, unsigned uniform_pair, struct value constant);
void emit_store_global(struct emitter *emitter, unsigned address_pair, int32_t offset, unsigned data,
                       unsigned bytes);
// An atomic OR into a word.
void emit_or_global(struct emitter *emitter, unsigned address_pair, int32_t offset, unsigned data);
// The offset is from the stack pointer.
void emit_load_stack(struct emitter *emitter, unsigned result, unsigned bytes, int32_t offset);
void emit_store_stack(struct emitter *emitter, int32_t offset, unsigned data, unsigned bytes);

enum { STACK_POINTER = 1 };

void emit_nothing(struct emitter *emitter);
// The condition must be the same in all threads that are running together, or they part for good.
void emit_branch(struct emitter *emitter, struct predicate condition, struct label target);
// All those threads branch if the condition holds in any, or in none. The predicate may be overwritten.
void emit_branch_if_any(struct emitter *emitter, struct predicate condition, unsigned predicate,
                        struct label target);
void emit_branch_if_none(struct emitter *emitter, struct predicate condition, unsigned predicate,
                         struct label target);
// A call in the compiler's way: the pair gets the offset in the text of the instruction after the call.
void emit_call(struct emitter *emitter, struct label target, unsigned return_pair);
void emit_return(struct emitter *emitter, unsigned return_pair);
