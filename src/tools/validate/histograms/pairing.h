// Decides which histogram of one set is compared with which of the other.
#pragma once

#include "tools/validate/histograms/comparison.h"

// Adds a match, with its sides and title, for each histogram that is not ignored. Where each side has only
// one file, that file's name does not matter: cpu.csv is compared with gpu.csv.
void pairing_make_matches(struct set_comparison *comparison, const struct histograms *const sets[2],
                          const struct criteria *criteria);

// Whether a glob of `ignore` matches the histogram's name, its file or this title.
bool pairing_ignores(const struct histogram *histogram, const char *title, const struct criteria *criteria);
