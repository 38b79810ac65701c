#include "inject/kernels/machine/patch/scratch.h"

#include "base/invariant.h"

enum { PAIR_BYTES = 8, WORD_BYTES = 4 };
// Offsets from the stack pointer.
static const int32_t SPILLED_PAIRS[] = {-PAIR_BYTES, -2 * PAIR_BYTES};
enum { SAVED_PREDICATES = -3 * PAIR_BYTES };
_Static_assert(-SAVED_PREDICATES <= PATCHER_STACK_BYTES, "the routines use what lies lower");

enum { ALWAYS_ALLOTTED = 22 };       // setmaxnreg leaves at least 24, of which two cannot be named
enum { MATRIX_PRODUCT_CYCLES = 64 }; // no product's latency is longer

// A pair never straddles two words of a set.
static bool has_either(const struct register_set *set, unsigned pair) {
  unsigned slot = register_slot(FILE_GENERAL, pair);
  return set->words[slot / 64] >> slot % 64 & 3;
}

// Under setmaxnreg, a warp surely has the registers that the same basic block names.
static unsigned allotted_end(const struct lender *lender, uint32_t index) {
  if (!lender->has_varying_count) return lender->own_end;
  const struct basic_block *block = &lender->code->blocks[lender->code->block_of[index]];
  unsigned end = ALWAYS_ALLOTTED;
  for (uint32_t each = block->first; each < block->first + block->count; each++) {
    const struct instruction *instruction = &lender->code->instructions[each];
    if (instruction->mnemonic == OP_USETMAXREG) return ALWAYS_ALLOTTED;
    if (!predicate_is_always_true(instruction->guard)) continue;
    for (unsigned i = 0; i < instruction->operand_count; i++) {
      const struct operand *operand = &instruction->operands[i];
      bool is_certain = operand->role == ROLE_RESULT && operand->file == FILE_GENERAL;
      if (is_certain && operand->first + operand->count > end) end = operand->first + operand->count;
    }
  }
  return end;
}

// The lowest pair in the range that neither set has, or RZ.
static unsigned find_pair(unsigned first, unsigned end, const struct register_set *barred,
                          const struct register_set *unfit) {
  for (unsigned pair = first + first % 2; pair + 2 <= end; pair += 2)
    if (!has_either(barred, pair) && !has_either(unfit, pair)) return pair;
  return RZ;
}

static unsigned find_free_pair(const struct lender *lender, const struct loan *loan, unsigned end) {
  unsigned pair = RZ;
  if (lender->source == SCRATCH_ANY) pair = find_pair(0, end, &loan->barred, &loan->use.busy);
  if (pair == RZ && lender->source != SCRATCH_ONLY_SPILLED)
    pair = find_pair(lender->first_new, lender->new_end, &loan->barred, &loan->barred);
  return pair;
}

static struct register_set in_flight(const struct register_use *use) {
  struct register_set set = use->awaiting_write;
  register_set_add_all(&set, &use->awaiting_read);
  return set;
}

static void wait_for_all(const struct lender *lender) {
  emitter_pause(lender->emitter, MATRIX_PRODUCT_CYCLES);
  emitter_wait_for(lender->emitter, (1 << SCOREBOARD_COUNT) - 1);
}

static unsigned find_pair_to_spill(const struct lender *lender, const struct loan *loan, unsigned end) {
  struct register_set unsettled = in_flight(&loan->use);
  unsigned pair = find_pair(0, end, &loan->barred, &unsettled);
  if (pair != RZ) return pair;
  wait_for_all(lender);
  pair = find_pair(0, end, &loan->barred, &loan->barred);
  ASSERT(pair != RZ); // no access names as many registers as a function with checks has
  return pair;
}

static void wait_until_readable(const struct lender *lender, uint32_t index,
                                const struct register_set *registers) {
  emitter_wait_for(lender->emitter, liveness_scoreboards_for(lender->liveness, index, registers));
}

// Routines need the stack pointer too, but they wait for everything.
static void wait_for_stack_pointer(const struct lender *lender, uint32_t index) {
  struct register_set stack_pointer = {0};
  register_set_add(&stack_pointer, FILE_GENERAL, STACK_POINTER);
  wait_until_readable(lender, index, &stack_pointer);
}

static void lend_pair(struct lender *lender, struct loan *loan, unsigned which) {
  unsigned end = allotted_end(lender, loan->index);
  unsigned pair = find_free_pair(lender, loan, end);
  if (pair == RZ) {
    pair = find_pair_to_spill(lender, loan, end);
    loan->is_spilled[which] = true;
    wait_for_stack_pointer(lender, loan->index);
    emit_store_stack(lender->emitter, SPILLED_PAIRS[which], pair, PAIR_BYTES);
  }
  loan->scratch.pairs[which] = pair;
  register_set_add(&loan->barred, FILE_GENERAL, pair);
  if (pair + 1 > lender->highest_lent) lender->highest_lent = pair + 1;
}

// The highest predicate that the mask lacks, or PT.
static unsigned find_predicate(unsigned unfit) {
  for (unsigned predicate = PT; predicate-- > 0;)
    if (!(unfit >> predicate & 1)) return predicate;
  return PT;
}

static unsigned lend_predicate(const struct lender *lender, struct loan *loan) {
  unsigned barred = register_set_predicates(&loan->barred);
  unsigned predicate = PT;
  if (lender->source == SCRATCH_ANY)
    predicate = find_predicate(barred | register_set_predicates(&loan->use.busy));
  if (predicate == PT) {
    predicate = find_predicate(barred | register_set_predicates(&loan->use.awaiting_write));
    if (predicate == PT) {
      wait_for_all(lender);
      predicate = find_predicate(barred);
    }
    loan->saved_predicates |= (uint8_t)(1 << predicate);
  }
  register_set_add(&loan->barred, FILE_PREDICATE, predicate);
  return predicate;
}

void loan_resume(const struct lender *lender, const struct loan *loan) {
  emitter_use_scoreboard(lender->emitter,
                         scoreboards_choose(lender->scoreboards, loan->use.pending_scoreboards));
}

struct loan loan_begin(struct lender *lender, uint32_t index, const struct register_set *needed,
                       bool needs_second_predicate) {
  struct loan loan = {.scratch.pairs = {RZ, RZ},
                      .second_predicate = PT,
                      .index = index,
                      .use = liveness_before(lender->liveness, index),
                      .barred = liveness_warpgroup_registers(lender->liveness)};
  register_set_add_all(&loan.barred, needed);
  register_set_add(&loan.barred, FILE_GENERAL, STACK_POINTER);
  wait_until_readable(lender, index, needed);
  loan_resume(lender, &loan);

  lend_pair(lender, &loan, 0);
  loan.scratch.flag = lend_predicate(lender, &loan);
  if (needs_second_predicate) loan.second_predicate = lend_predicate(lender, &loan);
  if (loan.saved_predicates) {
    wait_for_stack_pointer(lender, index);
    emit_save_predicates(lender->emitter, loan.scratch.pairs[0], loan.saved_predicates);
    emit_store_stack(lender->emitter, SAVED_PREDICATES, loan.scratch.pairs[0], WORD_BYTES);
  }
  return loan;
}

void loan_add_second_pair(struct lender *lender, struct loan *loan) { lend_pair(lender, loan, 1); }

bool loan_has_debts(const struct loan *loan) {
  return loan->saved_predicates || loan->is_spilled[0] || loan->is_spilled[1];
}

void loan_repay_second_pair(const struct lender *lender, const struct loan *loan) {
  if (loan->is_spilled[1])
    emit_load_stack(lender->emitter, loan->scratch.pairs[1], PAIR_BYTES, SPILLED_PAIRS[1]);
}

void loan_repay(const struct lender *lender, const struct loan *loan) {
  unsigned pair = loan->scratch.pairs[0];
  loan_repay_second_pair(lender, loan);
  if (loan->saved_predicates) {
    emit_load_stack(lender->emitter, pair, WORD_BYTES, SAVED_PREDICATES);
    emit_restore_predicates(lender->emitter, pair, loan->saved_predicates);
  }
  if (loan->is_spilled[0]) emit_load_stack(lender->emitter, pair, PAIR_BYTES, SPILLED_PAIRS[0]);
}
