// Finds the histogram files that a workflow wrote, and reads each by its format.
#pragma once

#include "base/words.h"
#include "tools/validate/histograms/histogram.h"

// `patterns` are files, folders or globs under `folder`; each must give a histogram. `decimal_mark` is the
// decimal mark of tables, or 0. The histograms' files are named from `folder`.
bool histograms_read(const char *folder, const struct words *patterns, char decimal_mark,
                     struct histograms *histograms, struct error *error);
