// Finds the kernels that the assembler fails on, so that only they go without checks. For any thread, without
// the lock.
#pragma once

#include "inject/kernels/host/drafts.h"

// For a unit that the assembler has failed on. Adds to the recipe's `left_out` each of the manifest's kernels
// that it also fails on alone. None is added if it fails even with no kernel at all. Past the deadline, which
// is in clock_seconds, a group of kernels that fails is added whole.
void culprits_find(struct recipe *recipe, const struct part *part, size_t index,
                   const struct manifest *manifest, double deadline);
