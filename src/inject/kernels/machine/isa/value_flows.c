#include "inject/kernels/machine/isa/value_flows.h"

#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/isa/sources.h"

static const struct predicate ALWAYS = {.number = PT};

// The examination of one instruction.
struct examination {
  const struct instruction *instruction;
  struct value_facts facts;
  struct value_flows *flows;
};

static void add_if(struct examination *examination, enum operand_role role, enum value_flow_kind kind,
                   struct predicate condition) {
  const struct instruction *instruction = examination->instruction;
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    struct operand source = instruction->operands[i];
    if (source.role == role && (source.file == FILE_GENERAL || source.file == FILE_PREDICATE))
      examination->flows->items[examination->flows->count++] = (struct value_flow){source, kind, condition};
  }
}

static void add(struct examination *examination, enum operand_role role, enum value_flow_kind kind) {
  add_if(examination, role, kind, ALWAYS);
}

static void add_sources(struct examination *examination, enum value_flow_kind kind) {
  add(examination, ROLE_SOURCE_A, kind);
  add(examination, ROLE_SOURCE_B, kind);
  add(examination, ROLE_SOURCE_C, kind);
}

static struct predicate predicate_at(const struct examination *examination, unsigned at) {
  encoding bits = examination->instruction->bits;
  return (struct predicate){.number = (uint8_t)encoding_field(bits, at, 3),
                            .is_negated = encoding_field(bits, at + 3, 1)};
}

static void examine_selection(struct examination *examination) {
  struct predicate chooses_first = predicate_at(examination, BIT_PREDICATE_IN);
  add_if(examination, ROLE_SOURCE_A, VALUE_COPIED, chooses_first);
  add_if(examination, ROLE_SOURCE_B, VALUE_COPIED, predicate_negated(chooses_first));
  add(examination, ROLE_CONDITION, VALUE_COMPUTED);
}

// The outcome is combined with another predicate, which may decide the result by itself.
static void examine_comparison(struct examination *examination, unsigned combination_at) {
  enum { AND, OR };
  encoding bits = examination->instruction->bits;
  unsigned combination = encoding_field(bits, combination_at, 2);
  struct predicate counts = ALWAYS;
  if (combination == AND) counts = predicate_at(examination, BIT_PREDICATE_IN);
  if (combination == OR) counts = predicate_negated(predicate_at(examination, BIT_PREDICATE_IN));
  add_if(examination, ROLE_SOURCE_A, VALUE_COMPUTED, counts);
  add_if(examination, ROLE_SOURCE_B, VALUE_COMPUTED, counts);
}

// Of several predicates, any one may decide. A lone one is copied or negated.
static void examine_predicate_logic(struct examination *examination) {
  const struct instruction *instruction = examination->instruction;
  unsigned sources = 0;
  LIST_EACH (operand, operands_of(instruction)) sources += operand->role != ROLE_RESULT;
  if (sources == 1) add(examination, ROLE_CONDITION, VALUE_COMPUTED);
}

static unsigned count_variable_sources(const struct instruction *instruction) {
  return source_is_variable(instruction, ROLE_SOURCE_A) + source_is_variable(instruction, ROLE_SOURCE_B) +
         source_is_variable(instruction, ROLE_SOURCE_C);
}

// Where the bits of several registers are put together, each may be padding beside the others, unless they
// all come from the same loads.
static void examine_merge(struct examination *examination, enum value_flow_kind kind) {
  if (count_variable_sources(examination->instruction) == 1 || examination->facts.sources_share_origin)
    add_sources(examination, kind);
}

static void examine_logic(struct examination *examination) {
  enum { TABLE_AT = 72, A_XOR_B = 0x3c, A_XOR_C = 0x5a, B_XOR_C = 0x66, A_XOR_B_XOR_C = 0x96 };
  unsigned table = encoding_field(examination->instruction->bits, TABLE_AT, 8);
  if (table == A_XOR_B || table == A_XOR_C || table == B_XOR_C || table == A_XOR_B_XOR_C)
    add_sources(examination, VALUE_ADDED);
  else if (count_variable_sources(examination->instruction) == 1)
    add_sources(examination, VALUE_MASKED);
}

// Shifts by whole bytes are how compilers take a structure apart, and one by 31 widens a signed number.
static enum value_flow_kind flow_of_shift(uint32_t distance) {
  return distance % 8 == 0 || distance == 31 ? VALUE_MASKED : VALUE_ADDED;
}

static void examine_shift(struct examination *examination) {
  uint32_t distance;
  if (source_immediate(examination->instruction, ROLE_SOURCE_B, &distance))
    examine_merge(examination, flow_of_shift(distance));
}

// LEA shifts its first source and adds its second.
static void examine_shifted_sum(struct examination *examination) {
  enum { DISTANCE_AT = 75, TAKES_HIGH_HALF = 80 };
  encoding bits = examination->instruction->bits;
  enum value_flow_kind kind = flow_of_shift(encoding_field(bits, DISTANCE_AT, 5));
  if (!encoding_field(bits, TAKES_HIGH_HALF, 1)) add(examination, ROLE_SOURCE_A, kind);
  add(examination, ROLE_SOURCE_B, kind);
}

static void examine_sum(struct examination *examination) {
  const struct instruction *instruction = examination->instruction;
  uint32_t immediate;
  bool only_moves =
      count_variable_sources(instruction) == 1 && !source_immediate(instruction, ROLE_SOURCE_B, &immediate);
  add_sources(examination, only_moves ? VALUE_COPIED : VALUE_ADDED);
}

// IMAD also serves to move, to shift and to widen. Any integer that is not a known number may be a mask.
static void examine_integer_product(struct examination *examination) {
  const struct instruction *instruction = examination->instruction;
  uint32_t factor;
  if (source_is_zero(instruction, ROLE_SOURCE_A) || source_is_zero(instruction, ROLE_SOURCE_B)) {
    add(examination, ROLE_SOURCE_C, VALUE_COPIED);
  } else if (!source_immediate(instruction, ROLE_SOURCE_B, &factor)) {
    if (sources_are_same(instruction, ROLE_SOURCE_A, ROLE_SOURCE_B))
      add(examination, ROLE_SOURCE_A, VALUE_COMPUTED);
    else if (examination->facts.b_is_fixed)
      add(examination, ROLE_SOURCE_A, VALUE_MASKED); // for all we know, it shifts by whole bytes
    add(examination, ROLE_SOURCE_C, VALUE_ADDED);
  } else if (factor == 1) {
    add_sources(examination, source_is_zero(instruction, ROLE_SOURCE_C) ? VALUE_COPIED : VALUE_ADDED);
  } else if (__builtin_popcount(factor) == 1) {
    add_sources(examination, flow_of_shift((uint32_t)__builtin_ctz(factor)));
  } else {
    add_sources(examination, VALUE_COMPUTED);
  }
}

static void examine_floating_product(struct examination *examination) {
  bool is_square = sources_are_same(examination->instruction, ROLE_SOURCE_A, ROLE_SOURCE_B);
  if (is_square || !examination->facts.b_may_be_mask) add(examination, ROLE_SOURCE_A, VALUE_COMPUTED);
  if (!examination->facts.a_may_be_mask) add(examination, ROLE_SOURCE_B, VALUE_COMPUTED);
  // With a zero factor, HFMA2 serves as a move.
  bool only_moves = source_is_zero(examination->instruction, ROLE_SOURCE_A);
  add(examination, ROLE_SOURCE_C, only_moves ? VALUE_COPIED : VALUE_COMPUTED);
}

// PRMT chooses each byte of its result from eight: those of its first and third sources.
static void examine_permutation(struct examination *examination) {
  const struct instruction *instruction = examination->instruction;
  enum { MODE_AT = 72, FROM_THIRD = 0x4444 };
  uint32_t choices;
  if (!source_immediate(instruction, ROLE_SOURCE_B, &choices) ||
      encoding_field(instruction->bits, MODE_AT, 3))
    return;
  if ((choices & FROM_THIRD) == 0)
    add(examination, ROLE_SOURCE_A, VALUE_MASKED);
  else if ((choices & FROM_THIRD) == FROM_THIRD)
    add(examination, ROLE_SOURCE_C, VALUE_MASKED);
  else
    examine_merge(examination, VALUE_MASKED);
}

static bool only_swaps(const struct instruction *instruction, const struct memory_access *access) {
  enum { OPERATION_AT = 87, EXCHANGE = 8 };
  bool is_reduction = instruction->mnemonic == OP_RED || instruction->mnemonic == OP_REDG;
  return access->is_compare_and_swap ||
         (!is_reduction && encoding_field(instruction->bits, OPERATION_AT, 4) == EXCHANGE);
}

// What is loaded from an unwritten address is itself unwritten, and may yet be thrown away.
static void examine_access(struct examination *examination, const struct memory_access *access) {
  const struct memory_side *side = &access->sides[0];
  if (access->shape != SHAPE_PLAIN) return;
  if (side->operation == MEMORY_LOAD) {
    add_if(examination, ROLE_ADDRESS, VALUE_COMPUTED, access->condition);
    return;
  }
  add(examination, ROLE_ADDRESS, VALUE_DECIDES);
  if (side->operation == MEMORY_ATOMIC && !only_swaps(examination->instruction, access))
    add(examination, ROLE_DATA, VALUE_DECIDES);
  else if (side->space == MEMORY_GLOBAL ||
           (side->space == MEMORY_GENERIC && examination->facts.address_is_global))
    add(examination, ROLE_DATA, VALUE_STORED);
}

static void examine_arithmetic(struct examination *examination) {
  switch ((enum mnemonic)examination->instruction->mnemonic) {
  case OP_MOV: add_sources(examination, VALUE_COPIED); break;
  case OP_SEL:
  case OP_FSEL: examine_selection(examination); break;
  case OP_ISETP:
  case OP_FSETP:
  case OP_DSETP:
  case OP_FSET: examine_comparison(examination, 74); break;
  case OP_HSETP2:
  case OP_HSET2: examine_comparison(examination, 69); break;
  case OP_PLOP3: examine_predicate_logic(examination); break;
  case OP_LOP3: examine_logic(examination); break;
  case OP_SHF: examine_shift(examination); break;
  case OP_LEA: examine_shifted_sum(examination); break;
  case OP_IADD3:
  case OP_VIADD: examine_sum(examination); break;
  case OP_IMAD: examine_integer_product(examination); break;
  case OP_FMUL:
  case OP_FFMA:
  case OP_DMUL:
  case OP_DFMA:
  case OP_HMUL2:
  case OP_HFMA2: examine_floating_product(examination); break;
  case OP_PRMT: examine_permutation(examination); break;
  case OP_SGXT:
  case OP_I2I:
  case OP_I2IP: examine_merge(examination, VALUE_MASKED); break;
  case OP_F2FP:
  case OP_F2IP: examine_merge(examination, VALUE_COMPUTED); break;
  case OP_FADD:
  case OP_DADD:
  case OP_HADD2:
  case OP_FMNMX:
  case OP_HMNMX2:
  case OP_IMNMX:
  case OP_VIMNMX:
  case OP_VIMNMX3:
  case OP_VIADDMNMX:
  case OP_IABS:
  case OP_VABSDIFF:
  case OP_VABSDIFF4:
  case OP_MUFU:
  case OP_F2F:
  case OP_F2I:
  case OP_I2F:
  case OP_I2FP:
  case OP_FRND:
  case OP_FLO:
  case OP_POPC:
  case OP_BREV: add_sources(examination, VALUE_COMPUTED); break;
  default: break;
  }
}

void value_flows_of(const struct code *code, const struct instruction *instruction, struct value_facts facts,
                    struct value_flows *flows) {
  struct examination examination = {instruction, facts, flows};
  struct memory_access access;
  flows->count = 0;
  if (memory_access_of(code->architecture, instruction, &access))
    examine_access(&examination, &access);
  else
    examine_arithmetic(&examination);
}
