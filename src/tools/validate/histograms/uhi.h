// Reads scikit-hep's UHI JSON: one histogram, or any nesting of objects and lists that holds them.
// All else in the file is kept as text.
//
// Beyond UHI, a storage of type "efficiency" has `passed` and `total`.
#pragma once

#include "tools/validate/histograms/histogram.h"

// Adds to `histograms`, without setting their `file`.
bool uhi_read(const char *text, struct histograms *histograms, struct error *error);
