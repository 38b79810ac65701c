// Which statements may be in a loop. Every loop has a branch backwards over each of its statements, so those
// that no such branch passes over run at most once in a call of their function.
#pragma once

#include "inject/kernels/ptx/analysis.h"

// For each statement, counts the labels before it that are branched to from after it.
void loops_find_depths(struct analysis *analysis);

static inline int loops_depth(const struct analysis *analysis, const struct statement *statement) {
  return analysis->loop_depths[unit_index_of(analysis->unit, statement)];
}
