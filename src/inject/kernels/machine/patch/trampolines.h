// Emits a function's checks. The original text keeps every offset: the first access of each run becomes a
// branch to the run's quick copy, which ends with a branch back. After all quick copies comes the code for
// first writes, and then the exact copies.
#pragma once

#include "inject/kernels/machine/patch/groups.h"
#include "inject/kernels/machine/patch/scratch.h"

// Where an instruction that the cubin has notes on now lies. Its first copy is the one that usually runs.
struct instruction_copy {
  uint32_t from, to;
};
typedef LIST(struct instruction_copy) instruction_copies;

struct trampoline_plan {
  const struct check_target *target;
  const struct code *code;
  const uint16_t *notes;
  const site_list *sites;
  const struct grouping *grouping;
  struct lender *lender;
};

// The caller frees the result's items.
instruction_copies trampolines_emit(const struct trampoline_plan *plan);
