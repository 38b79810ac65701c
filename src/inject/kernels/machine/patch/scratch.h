// Finds registers and predicates for a check, and saves on the stack those that the program still needs.
//
// In the order of preference, a pair of registers is dead, or new to the function, or spilled. A kernel gets
// new registers only while as many of its warps fit as before, since its thread blocks may wait for each
// other.
#pragma once

#include "inject/kernels/machine/isa/liveness.h"
#include "inject/kernels/machine/patch/checks.h"
#include "inject/kernels/machine/patch/scoreboards.h"

// The choices other than the first are slower. They help to find which analysis is at fault for a wrong
// result.
enum scratch_source { SCRATCH_ANY, SCRATCH_NEVER_DEAD, SCRATCH_ONLY_SPILLED };

// It serves one function.
struct lender {
  struct emitter *emitter;
  const struct code *code;
  const struct liveness *liveness;
  const struct scoreboard_plan *scoreboards;
  enum scratch_source source;
  unsigned own_end;            // the function has the registers below this
  bool has_varying_count;      // or fewer, since it uses setmaxnreg
  unsigned first_new, new_end; // those that it may be given as well
  unsigned highest_lent;
};

struct loan {
  struct scratch scratch;
  unsigned second_predicate;

  uint32_t index;
  struct register_use use;
  struct register_set barred;
  unsigned first_width; // of pairs[0], in registers
  bool is_spilled[2];
  uint8_t saved_predicates;
};

// The word of unwritten_copies.h, as an offset from the stack pointer. No loan touches it.
enum { UNWRITTEN_COPIES_ON_STACK = -28 };

// For code that uses the stack just before the instruction at `index`. Routines wait for everything
// themselves.
void lender_wait_for_stack_pointer(const struct lender *lender, uint32_t index);

// Each has a predicate as well.
enum loan_size { LOAN_OF_REGISTER, LOAN_OF_PAIR, LOAN_OF_PAIR_AND_SECOND_PREDICATE };

// It is for code that runs just before the instruction at `index`. That code may read the registers in
// `needed`, which are not lent. Emits the waits and spills.
struct loan loan_begin(struct lender *lender, uint32_t index, const struct register_set *needed,
                       enum loan_size size);
void loan_add_second_pair(struct lender *lender, struct loan *loan);

// Whether loan_repay would emit anything.
bool loan_has_debts(const struct loan *loan);
// Emits what restores the program's values. It is needed on each way out.
void loan_repay(const struct lender *lender, const struct loan *loan);
void loan_repay_second_pair(const struct lender *lender, const struct loan *loan);
// Takes the loan up again, in code that is emitted later.
void loan_resume(const struct lender *lender, const struct loan *loan);
