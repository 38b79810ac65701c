// Which functions may be given `frequency` pragmas.
//
// ptxas 13.0 crashes if it finds that a loop with a call is never entered, and the kernel or a function that
// it calls has such a pragma. Nearly every loop has a call, to our helpers. Compilers leave such loops where
// only ptxas works out a constant, as in pow(x, 2), so a branch on a constant is taken as the sign of one.
//
// ptxas folds more than that, such as `x & 0`. So the second try at a unit has no pragmas at all.
#pragma once

#include "inject/kernels/ptx/analysis.h"

void dead_loops_find(struct analysis *analysis);

// Whether the function may be assembled together with a loop that is never entered.
static inline bool dead_loops_may_affect(const struct analysis *analysis, const struct function *function) {
  return analysis->near_dead_loop[function - analysis->unit->functions.items];
}
