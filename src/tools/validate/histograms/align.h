// Puts two histograms on the same bins. A writer may leave out empty bins, or list categories in any order.
#pragma once

#include "tools/validate/histograms/histogram.h"

// Fills the zeroed `aligned` with nameless copies, which the caller frees in any case. Gives NULL, or why the
// two cannot be compared.
const char *align(const struct histogram *first, const struct histogram *second, struct histogram aligned[2]);
