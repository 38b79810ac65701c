// Tests whether two aligned histograms of independent samples can come from one distribution.
#pragma once

#include "tools/validate/histograms/histogram.h"

// TEST_BINS is no statistical test: each bin must be within a tolerance.
enum test { TEST_BINS, TEST_CHI_SQUARE, TEST_KOLMOGOROV, TEST_COUNT };
extern const char *const test_names[TEST_COUNT]; // as the validation file and summary.json have them

struct test_result {
  const char *obstacle; // why there can be no test; else NULL
  enum test test;       // Kolmogorov-Smirnov gives way to chi-square unless the counts are unweighted and 1D
  double statistic;
  double freedom; // its degrees of freedom
  double chance;  // the p-value
  bool is_sparse; // the obstacle is only that it has few entries
};

// Counts are compared by shape, since the samples may differ in size.
struct test_result samples_test(const struct histogram pair[2], enum test test);
