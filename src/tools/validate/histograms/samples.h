// Tests whether two aligned histograms of independent samples can come from one distribution.
#pragma once

#include "tools/validate/histograms/histogram.h"

enum test { TEST_BINS, TEST_CHI_SQUARE, TEST_KOLMOGOROV };

struct test_result {
  const char *obstacle; // why there can be no test; else NULL
  enum test test;       // Kolmogorov-Smirnov gives way to chi-square unless the counts are unweighted and 1D
  double statistic, freedom, chance;
  bool is_sparse; // the obstacle is only that it has few entries
};

// Counts are compared by shape, since the samples may differ in size.
struct test_result samples_test(const struct histogram pair[2], enum test test);
