// Reads histograms from CSV or TSV, with a row for each bin.
#pragma once

#include "tools/validate/histograms/histogram.h"

// Adds to `histograms`, without setting their `file`. It changes `text`. `decimal_mark` is the decimal mark,
// or 0 to find it out.
bool rows_read(char *text, char decimal_mark, struct histograms *histograms, struct error *error);
