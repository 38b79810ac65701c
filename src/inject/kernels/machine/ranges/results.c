#include "inject/kernels/machine/ranges/results.h"

#include "inject/kernels/machine/isa/opcodes.h"
#include "inject/kernels/machine/patch/encoders.h"

enum { WORD_BITS = 32, BYTE_BITS = 8, LAST_LANE = 31, RANK_SHIFT = 24 };
enum { BIT_NEGATES_A = 72, BIT_NEGATES_RB = 63, BIT_NEGATES_RC = 75, BIT_TAKES_CARRY = 74 };
enum { BIT_IS_SIGNED = 73, BIT_TAKES_HIGH = 80 };

// The sources of arithmetic, in the disassembler's order.
struct sources {
  struct known_value a, b, c;
  bool negates_b, negates_c; // for the instructions that can
  struct interval threads;
  encoding bits;
};

static struct sources sources_of(const struct knowledge *knowledge, const struct instruction *instruction) {
  encoding bits = instruction->bits;
  struct predicate guard = instruction->guard;
  enum register_file file = instruction->traits & TRAIT_UNIFORM ? FILE_UNIFORM : FILE_GENERAL;
  unsigned width = file == FILE_UNIFORM ? 6 : 8;
  enum source_form form = form_of(bits);
  bool is_immediate = form == FORM_IMMEDIATE_B || form == FORM_IMMEDIATE_C;
  struct known_value middle = {.estimate = estimate_of_anything()};
  if (form == FORM_REGISTERS)
    middle = knowledge_read(knowledge, file, (unsigned)encoding_field(bits, BIT_RB, width), guard);
  else if (form == FORM_UNIFORM_B || form == FORM_UNIFORM_C)
    middle = knowledge_read(knowledge, FILE_UNIFORM, (unsigned)encoding_field(bits, BIT_RB, 6), guard);
  else if (is_immediate)
    middle.estimate = estimate_of_constant((uint32_t)encoding_field(bits, BIT_RB, WORD_BITS));
  struct known_value last =
      knowledge_read(knowledge, file, (unsigned)encoding_field(bits, BIT_RC, width), guard);
  bool negates_middle = !is_immediate && bit_is_set(bits, BIT_NEGATES_RB);
  bool negates_last = bit_is_set(bits, BIT_NEGATES_RC);

  bool is_swapped = form == FORM_IMMEDIATE_C || form == FORM_CONSTANT_C || form == FORM_UNIFORM_C;
  return (struct sources){
      .a = knowledge_read(knowledge, file, (unsigned)encoding_field(bits, BIT_RA, width), guard),
      .b = is_swapped ? last : middle,
      .c = is_swapped ? middle : last,
      .negates_b = is_swapped ? negates_last : negates_middle,
      .negates_c = is_swapped ? negates_middle : negates_last,
      .threads = knowledge_threads_where(knowledge, guard),
      .bits = bits,
  };
}

static struct estimate with_sign(struct known_value value, bool is_negated) {
  return is_negated ? estimate_times(value.estimate, -1) : value.estimate;
}

static struct estimate sum_of_two(const struct sources *sources) {
  return estimate_sum(with_sign(sources->a, bit_is_set(sources->bits, BIT_NEGATES_A)),
                      with_sign(sources->b, sources->negates_b));
}

static struct estimate sum_of_three(const struct sources *sources) {
  if (bit_is_set(sources->bits, BIT_TAKES_CARRY)) return estimate_of_anything();
  return estimate_sum(sum_of_two(sources), with_sign(sources->c, sources->negates_c));
}

// VIADD can also add halves, or saturate.
static struct estimate plain_sum_of_two(const struct sources *sources) {
  return encoding_field(sources->bits, BIT_NEGATES_A + 1, 8) ? estimate_of_anything() : sum_of_two(sources);
}

static struct estimate multiply_add(const struct sources *sources) {
  enum { OPERATION_IMAD = 0x24, OPERATION_BITS_BUT_UNIFORM = 7 };
  bool is_low_half = encoding_field(sources->bits, BIT_OPCODE, OPERATION_BITS_BUT_UNIFORM) == OPERATION_IMAD;
  if (!is_low_half || bit_is_set(sources->bits, BIT_TAKES_CARRY) || sources->negates_b)
    return estimate_of_anything();
  return estimate_sum(estimate_product(sources->a.estimate, sources->b.estimate, sources->threads),
                      with_sign(sources->c, sources->negates_c));
}

static bool is_zero(struct known_value value) {
  return estimate_is_constant(value.estimate) && !value.estimate.rest.lowest;
}

static bool is_never_negative(const struct sources *sources, struct known_value value) {
  return estimate_values(value.estimate, sources->threads).highest <= INT32_MAX;
}

// LEA adds to one half of c:a << count.
static struct estimate shift_add(const struct sources *sources) {
  enum { BIT_EXTENDS_SIGN = 73, BIT_COUNT = 75 };
  unsigned count = (unsigned)encoding_field(sources->bits, BIT_COUNT, 5);
  if (bit_is_set(sources->bits, BIT_TAKES_CARRY) || bit_is_set(sources->bits, BIT_NEGATES_A) ||
      form_of(sources->bits) == FORM_IMMEDIATE_C)
    return estimate_of_anything();
  struct estimate addend = with_sign(sources->b, sources->negates_b);
  if (!bit_is_set(sources->bits, BIT_TAKES_HIGH)) {
    if (sources->a.is_rank && count == RANK_SHIFT) return addend;
    return estimate_sum(estimate_times(sources->a.estimate, INT64_C(1) << count), addend);
  }
  bool has_high_half = bit_is_set(sources->bits, BIT_EXTENDS_SIGN) ? !is_never_negative(sources, sources->a)
                                                                   : !is_zero(sources->c);
  if (has_high_half) return estimate_of_anything();
  return estimate_sum(estimate_shifted_right(sources->a.estimate, WORD_BITS - count, sources->threads),
                      addend);
}

// SHF gives one half of c:a, shifted.
static struct estimate shift(const struct sources *sources) {
  enum { BIT_TYPE = 73, TYPE_SIGNED_WORD = 2, TYPE_WORD = 3, BIT_IS_RIGHT = 76 };
  unsigned type = (unsigned)encoding_field(sources->bits, BIT_TYPE, 2);
  bool is_right = bit_is_set(sources->bits, BIT_IS_RIGHT);
  struct interval counts = estimate_values(sources->b.estimate, sources->threads);
  if (type < TYPE_SIGNED_WORD || is_right != bit_is_set(sources->bits, BIT_TAKES_HIGH) ||
      counts.lowest != counts.highest || counts.lowest >= WORD_BITS)
    return estimate_of_anything();
  if (!is_right) return estimate_times(sources->a.estimate, INT64_C(1) << counts.lowest);
  if (type != TYPE_WORD && !is_never_negative(sources, sources->c)) return estimate_of_anything();
  return estimate_shifted_right(sources->c.estimate, (unsigned)counts.lowest, sources->threads);
}

// The bits in which an input may have this truth.
static uint32_t bits_that_may_be(struct known_bits bits, bool truth) {
  return truth ? bits.possible : ~bits.sure;
}

static struct estimate logic(const struct sources *sources) {
  enum { BIT_TABLE = 72, TABLE_ROWS = 8 };
  unsigned table = (unsigned)encoding_field(sources->bits, BIT_TABLE, TABLE_ROWS);
  struct known_bits a = estimate_bits(sources->a.estimate, sources->threads);
  struct known_bits b = estimate_bits(sources->b.estimate, sources->threads);
  struct known_bits c = estimate_bits(sources->c.estimate, sources->threads);
  uint32_t may_be[2] = {0};
  for (unsigned row = 0; row < TABLE_ROWS; row++)
    may_be[table >> row & 1] |=
        bits_that_may_be(a, row & 4) & bits_that_may_be(b, row & 2) & bits_that_may_be(c, row & 1);
  struct estimate result = estimate_of_bits((struct known_bits){.possible = may_be[1], .sure = ~may_be[0]});

  // To mask a value never makes it larger.
  int64_t highest = estimate_values(sources->a.estimate, sources->threads).highest;
  if (table == (TABLE_A & TABLE_B) && estimate_is_bounded(result) && !estimate_is_constant(result) &&
      highest < result.rest.highest && highest >= result.rest.lowest)
    result.rest.highest = highest;
  return result;
}

// Each four bits of the second source choose a byte of c:a. The highest of them asks for its sign instead.
static struct estimate permute(const struct sources *sources) {
  enum { BIT_MODE = 72, RANK_OVER_OFFSET = 0x654, CHOOSES_SIGN = 8 };
  if (encoding_field(sources->bits, BIT_MODE, 3) || !estimate_is_constant(sources->b.estimate))
    return estimate_of_anything();
  uint32_t choices = (uint32_t)sources->b.estimate.rest.lowest;
  if (sources->a.is_rank && choices == RANK_OVER_OFFSET) return sources->c.estimate;
  uint64_t possible = (uint64_t)estimate_bits(sources->c.estimate, sources->threads).possible << WORD_BITS |
                      estimate_bits(sources->a.estimate, sources->threads).possible;
  struct known_bits result = {0};
  for (unsigned place = 0; place < WORD_BITS; place += BYTE_BITS, choices >>= 4) {
    uint8_t byte =
        choices & CHOOSES_SIGN ? UINT8_MAX : (uint8_t)(possible >> choices % CHOOSES_SIGN * BYTE_BITS);
    result.possible |= (uint32_t)byte << place;
  }
  return estimate_of_bits(result);
}

static struct estimate low_bits(const struct sources *sources) {
  struct interval counts = estimate_values(sources->b.estimate, sources->threads);
  if (bit_is_set(sources->bits, BIT_IS_SIGNED) || counts.highest >= WORD_BITS) return estimate_of_anything();
  return estimate_up_to((UINT32_C(1) << counts.highest) - 1);
}

static struct known_value special_register(const struct instruction *instruction, uint32_t most_threads) {
  enum { BIT_SPECIAL = 72, THREAD_X = 0x21, THREAD_Y, THREAD_Z, RANK = 0x88 };
  struct known_value value = {.estimate = estimate_of_anything()};
  switch (encoding_field(instruction->bits, BIT_SPECIAL, 8)) {
  case SPECIAL_LANE: value.estimate = estimate_up_to(LAST_LANE); break;
  case THREAD_X: value.estimate = (struct estimate){.slope = 1}; break;
  case THREAD_Y:
  case THREAD_Z: value.estimate = estimate_up_to(most_threads - 1); break;
  case RANK: value.is_rank = true; break;
  default: break;
  }
  return value;
}

static struct estimate loaded(const struct instruction *instruction) {
  enum { BIT_SIZE = 73, UNSIGNED_BYTE = 0, UNSIGNED_HALF = 2 };
  switch (encoding_field(instruction->bits, BIT_SIZE, 3)) {
  case UNSIGNED_BYTE: return estimate_up_to(UINT8_MAX);
  case UNSIGNED_HALF: return estimate_up_to(UINT16_MAX);
  default: return estimate_of_anything();
  }
}

// The compiler also sets a register to a constant by adding that to a product of zeros, in the pipe for
// halves.
static struct estimate halves_plus_zero(const struct sources *sources) {
  bool is_constant = form_of(sources->bits) == FORM_IMMEDIATE_C && is_zero(sources->a) && is_zero(sources->b);
  bool has_modifiers = encoding_field(sources->bits, BIT_NEGATES_A + 1, 16) != 0;
  return is_constant && !has_modifiers ? sources->c.estimate : estimate_of_anything();
}

static struct estimate moved(const struct sources *sources) { return sources->b.estimate; }
static struct estimate made_uniform(const struct sources *sources) { return sources->a.estimate; }

static struct estimate selected(const struct sources *sources) {
  return estimate_either(sources->a.estimate, sources->b.estimate, sources->threads);
}

static struct estimate (*const RULES[OP_COUNT])(const struct sources *) = {
    [OP_MOV] = moved,          [OP_UMOV] = moved,          [OP_R2UR] = made_uniform,
    [OP_SEL] = selected,       [OP_USEL] = selected,       [OP_VIADD] = plain_sum_of_two,
    [OP_IADD3] = sum_of_three, [OP_UIADD3] = sum_of_three, [OP_IMAD] = multiply_add,
    [OP_UIMAD] = multiply_add, [OP_LEA] = shift_add,       [OP_ULEA] = shift_add,
    [OP_SHF] = shift,          [OP_USHF] = shift,          [OP_LOP3] = logic,
    [OP_ULOP3] = logic,        [OP_PRMT] = permute,        [OP_UPRMT] = permute,
    [OP_SGXT] = low_bits,      [OP_USGXT] = low_bits,      [OP_HFMA2] = halves_plus_zero,
};

struct known_value result_of(const struct knowledge *knowledge, const struct instruction *instruction,
                             uint32_t most_threads) {
  if (RULES[instruction->mnemonic]) {
    struct sources sources = sources_of(knowledge, instruction);
    return (struct known_value){.estimate = RULES[instruction->mnemonic](&sources)};
  }
  switch (instruction->mnemonic) {
  case OP_S2R:
  case OP_S2UR: return special_register(instruction, most_threads);
  case OP_LDG:
  case OP_LDS: return (struct known_value){.estimate = loaded(instruction)};
  case OP_POPC: return (struct known_value){.estimate = estimate_up_to(WORD_BITS)};
  default: return (struct known_value){.estimate = estimate_of_anything()};
  }
}

// The threads for which threadIdx.x stands in this relation to the limit. Bit 0 of a comparison accepts less,
// bit 1 equal, and bit 2 greater.
static struct interval threads_that_compare(unsigned comparison, int64_t limit) {
  struct interval threads = {1, 0};
  if (comparison & COMPARE_LESS) threads = interval_hull(threads, (struct interval){0, limit - 1});
  if (comparison & COMPARE_EQUAL) threads = interval_hull(threads, (struct interval){limit, limit});
  if (comparison & COMPARE_GREATER) threads = interval_hull(threads, (struct interval){limit + 1, INT32_MAX});
  return threads;
}

struct known_predicate comparison_of(const struct knowledge *knowledge,
                                     const struct instruction *instruction) {
  enum {
    BIT_IS_UPPER_HALF = 72,
    BIT_JOINT = 74,
    JOINT_AND = 0,
    JOINT_OR = 1,
    BIT_COMPARISON = 76,
    ALL_OUTCOMES = 7
  };
  struct known_predicate known = {{{0, INT32_MAX}, {0, INT32_MAX}}};
  encoding bits = instruction->bits;
  if (instruction->mnemonic != OP_ISETP || !predicate_is_always_true(instruction->guard) ||
      bit_is_set(bits, BIT_IS_UPPER_HALF) || encoding_field(bits, BIT_PREDICATE_OUT_2, 3) != PT)
    return known;
  struct sources sources = sources_of(knowledge, instruction);
  struct estimate a = sources.a.estimate;
  struct estimate b = sources.b.estimate;
  // With no negative number among them, signs make no difference.
  if (a.slope == 1 && a.rest.lowest == a.rest.highest && a.rest.lowest >= 0 && estimate_is_constant(b) &&
      b.rest.lowest >= 0) {
    unsigned comparison = (unsigned)encoding_field(bits, BIT_COMPARISON, 3);
    known.threads[true] = threads_that_compare(comparison, b.rest.lowest - a.rest.lowest);
    known.threads[false] = threads_that_compare(comparison ^ ALL_OUTCOMES, b.rest.lowest - a.rest.lowest);
  }

  unsigned joint = (unsigned)encoding_field(bits, BIT_JOINT, 2);
  if (joint != JOINT_AND && joint != JOINT_OR)
    return (struct known_predicate){{{0, INT32_MAX}, {0, INT32_MAX}}};
  // The result has this truth only if both of its parts do.
  bool of_both = joint == JOINT_AND;
  struct predicate other = {.number = (uint8_t)encoding_field(bits, BIT_PREDICATE_IN, 3)};
  other.is_negated = bit_is_set(bits, BIT_PREDICATE_IN + 3) == of_both;
  known.threads[of_both] =
      interval_overlap(known.threads[of_both], knowledge_threads_where(knowledge, other));
  other.is_negated = !other.is_negated;
  known.threads[!of_both] = interval_hull(known.threads[!of_both], knowledge_threads_where(knowledge, other));
  return known;
}
