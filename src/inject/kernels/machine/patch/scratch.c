#include "inject/kernels/machine/patch/scratch.h"

#include "base/invariant.h"

enum { PAIR_BYTES = 8, WORD_BYTES = 4 };
// Offsets from the stack pointer.
static const int32_t SPILLED_PAIRS[] = {-PAIR_BYTES, -2 * PAIR_BYTES};
enum { SAVED_PREDICATES = -3 * PAIR_BYTES };
_Static_assert(SAVED_PREDICATES - WORD_BYTES == UNWRITTEN_COPIES_ON_STACK, "it lies just below these");
_Static_assert(-UNWRITTEN_COPIES_ON_STACK <= PATCHER_STACK_BYTES, "the routines use what lies lower");

enum { ALWAYS_ALLOTTED = 22 };       // setmaxnreg leaves at least 24, of which two cannot be named
enum { MATRIX_PRODUCT_CYCLES = 64 }; // no product's latency is longer

// A pair never straddles two words of a set.
static bool has_any(const struct register_set *set, unsigned first, unsigned width) {
  unsigned slot = register_slot(FILE_GENERAL, first);
  return set->words[slot / 64] >> slot % 64 & ((1U << width) - 1);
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

// A search for one register or a pair, below `end`.
struct wish {
  const struct loan *loan;
  unsigned width, end;
};

// The lowest from `first` on that is neither barred nor unfit, or RZ.
static unsigned find_registers(struct wish wish, unsigned first, const struct register_set *unfit) {
  for (unsigned each = first + first % wish.width; each + wish.width <= wish.end; each += wish.width)
    if (!has_any(&wish.loan->barred, each, wish.width) && !has_any(unfit, each, wish.width)) return each;
  return RZ;
}

static unsigned find_free_registers(const struct lender *lender, struct wish wish) {
  unsigned found = RZ;
  if (lender->source == SCRATCH_ANY) found = find_registers(wish, 0, &wish.loan->use.busy);
  wish.end = lender->new_end;
  if (found == RZ && lender->source != SCRATCH_ONLY_SPILLED)
    found = find_registers(wish, lender->first_new, &wish.loan->barred);
  return found;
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

static unsigned find_registers_to_spill(const struct lender *lender, struct wish wish) {
  struct register_set unsettled = in_flight(&wish.loan->use);
  unsigned found = find_registers(wish, 0, &unsettled);
  if (found != RZ) return found;
  wait_for_all(lender);
  found = find_registers(wish, 0, &wish.loan->barred);
  ASSERT(found != RZ); // no access names as many registers as a function with checks has
  return found;
}

static void wait_until_readable(const struct lender *lender, uint32_t index,
                                const struct register_set *registers) {
  emitter_wait_for(lender->emitter, liveness_scoreboards_for(lender->liveness, index, registers));
}

void lender_wait_for_stack_pointer(const struct lender *lender, uint32_t index) {
  struct register_set stack_pointer = {0};
  register_set_add(&stack_pointer, FILE_GENERAL, STACK_POINTER);
  wait_until_readable(lender, index, &stack_pointer);
}

static void lend_registers(struct lender *lender, struct loan *loan, unsigned which, unsigned width) {
  struct wish wish = {loan, width, allotted_end(lender, loan->index)};
  unsigned first = find_free_registers(lender, wish);
  if (first == RZ) {
    first = find_registers_to_spill(lender, wish);
    loan->is_spilled[which] = true;
    lender_wait_for_stack_pointer(lender, loan->index);
    emit_store_stack(lender->emitter, SPILLED_PAIRS[which], first, width * WORD_BYTES);
  }
  loan->scratch.pairs[which] = first;
  register_set_add(&loan->barred, FILE_GENERAL, first);
  unsigned last = first + width - 1;
  if (last > lender->highest_lent) lender->highest_lent = last;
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
                       enum loan_size size) {
  struct loan loan = {.scratch.pairs = {RZ, RZ},
                      .second_predicate = PT,
                      .index = index,
                      .use = liveness_before(lender->liveness, index),
                      .barred = liveness_warpgroup_registers(lender->liveness)};
  register_set_add_all(&loan.barred, needed);
  register_set_add(&loan.barred, FILE_GENERAL, STACK_POINTER);
  wait_until_readable(lender, index, needed);
  loan_resume(lender, &loan);

  loan.first_width = size == LOAN_OF_REGISTER ? 1 : 2;
  lend_registers(lender, &loan, 0, loan.first_width);
  loan.scratch.flag = lend_predicate(lender, &loan);
  if (size == LOAN_OF_PAIR_AND_SECOND_PREDICATE) loan.second_predicate = lend_predicate(lender, &loan);
  if (loan.saved_predicates) {
    lender_wait_for_stack_pointer(lender, index);
    emit_save_predicates(lender->emitter, loan.scratch.pairs[0], loan.saved_predicates);
    emit_store_stack(lender->emitter, SAVED_PREDICATES, loan.scratch.pairs[0], WORD_BYTES);
  }
  return loan;
}

void loan_add_second_pair(struct lender *lender, struct loan *loan) { lend_registers(lender, loan, 1, 2); }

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
  if (loan->is_spilled[0])
    emit_load_stack(lender->emitter, pair, loan->first_width * WORD_BYTES, SPILLED_PAIRS[0]);
}
