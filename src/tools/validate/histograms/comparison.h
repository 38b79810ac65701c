// Compares two sets of histograms, name by name.
#pragma once

#include "base/words.h"
#include "tools/validate/histograms/samples.h"

struct criteria {
  enum test test;
  double relative, absolute; // by how much a bin may differ; the two add up
  double significance;       // the chance of any false alarm in a set, under a statistical test
  struct words ignored;      // globs of names
};

bool criteria_allow(const struct criteria *criteria, double a, double b); // by its tolerance

// How a histogram of the second set compares with that of the first.
enum agreement {
  AGREEMENT_MISSING,
  AGREEMENT_CHANGED,
  AGREEMENT_UNTESTED,
  AGREEMENT_ADDED,
  AGREEMENT_AGREES,
  AGREEMENT_IDENTICAL,
  AGREEMENT_COUNT
};
const char *agreement_name(enum agreement agreement); // as summary.json has it

// A histogram of each set, paired by name.
struct match {
  // Either may be NULL. Both are if the match stands for uncertainties that only one side has.
  const struct histogram *first;
  const struct histogram *second;
  enum agreement agreement;
  char *title, *why;
  double distance;         // the share of their contents in which they differ, from 0 to 1
  struct test_result test; // TEST_BINS if none was made
};

// The matches point into both sets, which must outlive them.
struct set_comparison {
  LIST(struct match) matches; // worst first; text that is the same on both sides is left out
  size_t counts[AGREEMENT_COUNT];
};

struct set_comparison set_comparison_make(const struct histograms *first, const struct histograms *second,
                                          const struct criteria *criteria);
void set_comparison_free(struct set_comparison *comparison);
