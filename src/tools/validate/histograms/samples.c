#include "tools/validate/histograms/samples.h"

#include "base/invariant.h"
#include "tools/validate/histograms/distributions.h"

#include <math.h>
#include <stdlib.h>

const char *const test_names[TEST_COUNT] = {
    [TEST_BINS] = "bins", [TEST_CHI_SQUARE] = "chi2", [TEST_KOLMOGOROV] = "ks"};

// With fewer entries than these, the statistic does not follow its distribution, and the test would raise
// false alarms.
static const double LEAST_EXPECTED = 5, LEAST_EFFECTIVE = 25, LEAST_FOR_A_MEAN = 10;

// One or more neighbouring bins, on both sides.
struct pool {
  struct bin side[2];
};

static double square(double value) { return value * value; }

static void add_bin(struct bin *sum, struct bin bin) {
  *sum = (struct bin){.value = sum->value + bin.value,
                      .variance = sum->variance + bin.variance,
                      .entries = sum->entries + bin.entries};
}

// Adds one bin of each side to the pool. Without stated variances, the counts are taken to be Poisson.
static void add_bins(struct pool *pool, const struct histogram pair[2], size_t index) {
  for (int side = 0; side < 2; side++) {
    struct bin bin = pair[side].bins[index];
    if (!pair[side].has_variances) bin.variance = bin.value;
    add_bin(&pool->side[side], bin);
  }
}

// How one kind of content is tested: when a pool is full enough, and what it adds to chi-square.
struct method {
  bool (*is_full)(const struct bin pool[2], const struct bin total[2]);
  double (*term)(const struct bin pool[2], const struct bin total[2]);
  double constraints; // how many degrees of freedom are lost by scaling one side to the other
};

// Whether the smaller sample expects enough entries in the pool.
static bool has_counts(const struct bin pool[2], const struct bin total[2]) {
  return (pool[0].value + pool[1].value) * fmin(total[0].value, total[1].value) >=
         LEAST_EXPECTED * (total[0].value + total[1].value);
}

// A pool's term in the chi-square test of homogeneity, for unweighted counts.
static double counts_term(const struct bin pool[2], const struct bin total[2]) {
  return square(total[1].value * pool[0].value - total[0].value * pool[1].value) /
         (total[0].value * total[1].value * (pool[0].value + pool[1].value));
}

// The number of unweighted entries that would have the same relative uncertainty.
static double effective(struct bin bin) { return bin.variance > 0 ? square(bin.value) / bin.variance : 0; }

// Whether the pool has enough effective entries. Both sides count together, so that a region which one side
// has lost is not pooled away.
static bool has_weights(const struct bin pool[2], const struct bin total[2]) {
  double first = effective(total[0]);
  double second = effective(total[1]);
  return (effective(pool[0]) + effective(pool[1])) * fmin(first, second) >=
         LEAST_EFFECTIVE * (first + second);
}

// Each side's variance is what it would be at the share that both suggest. Its own would be too low just when
// its content is, and so raise false alarms. With equal weights, this is counts_term.
static double weights_term(const struct bin pool[2], const struct bin total[2]) {
  double shares[2], variances[2];
  for (int side = 0; side < 2; side++) {
    shares[side] = pool[side].value / total[side].value;
    variances[side] = pool[side].variance / square(total[side].value);
  }
  double variance = variances[0] + variances[1];
  if (shares[0] > 0 && shares[1] > 0)
    variance = variances[0] * shares[1] / shares[0] + variances[1] * shares[0] / shares[1];
  return square(shares[0] - shares[1]) / variance;
}

// Whether the smaller sample expects enough passes and enough failures in the pool.
static bool has_trials(const struct bin pool[2], const struct bin total[2]) {
  (void)total;
  double trials = pool[0].entries + pool[1].entries;
  double passed = pool[0].value + pool[1].value;
  return trials > 0 &&
         fmin(passed, trials - passed) * fmin(pool[0].entries, pool[1].entries) >= LEAST_EXPECTED * trials;
}

// A pool's term for efficiencies: the square of the z-score of two proportions.
static double trials_term(const struct bin pool[2], const struct bin total[2]) {
  (void)total;
  double share = (pool[0].value + pool[1].value) / (pool[0].entries + pool[1].entries);
  return square(pool[0].value / pool[0].entries - pool[1].value / pool[1].entries) /
         (share * (1 - share) * (1 / pool[0].entries + 1 / pool[1].entries));
}

static const struct test_result too_sparse = {.obstacle = "it has too few entries for a test",
                                              .is_sparse = true};

// Makes a chi-square test. Thin bins are pooled with the following ones, and what is left at the end with the
// last full pool.
static struct test_result chi_square(const struct histogram pair[2], const struct pool *total,
                                     struct method method) {
  struct test_result result = {.test = TEST_CHI_SQUARE, .freedom = -method.constraints};
  struct pool filling = {0};
  struct pool last_full = {0};
  bool has_last = false;
  for (size_t i = 0; i < pair->bin_count; i++) {
    add_bins(&filling, pair, i);
    if (!method.is_full(filling.side, total->side)) continue;
    if (has_last) result.statistic += method.term(last_full.side, total->side);
    result.freedom++;
    last_full = filling;
    filling = (struct pool){0};
    has_last = true;
  }
  if (result.freedom < 1) return too_sparse;
  for (int side = 0; side < 2; side++) add_bin(&last_full.side[side], filling.side[side]);
  result.statistic += method.term(last_full.side, total->side);
  result.chance = chi_square_tail(result.statistic, result.freedom);
  return result;
}

// Welch's test in each bin, combined by Fisher's method.
static struct test_result test_means(const struct histogram pair[2]) {
  struct test_result result = {.test = TEST_CHI_SQUARE};
  for (size_t i = 0; i < pair->bin_count; i++) {
    struct bin a = pair[0].bins[i];
    struct bin b = pair[1].bins[i];
    double variance = a.variance + b.variance;
    if (fmin(a.entries, b.entries) < LEAST_FOR_A_MEAN || (!(variance > 0) && a.value == b.value)) continue;
    double freedom =
        square(variance) / (square(a.variance) / (a.entries - 1) + square(b.variance) / (b.entries - 1));
    double chance = 0;
    if (variance > 0) chance = student_tails((a.value - b.value) / sqrt(variance), freedom);
    result.statistic -= 2 * log(chance);
    result.freedom += 2;
  }
  if (result.freedom < 1) return too_sparse;
  result.chance = chi_square_tail(result.statistic, result.freedom);
  return result;
}

// The Kolmogorov-Smirnov test, whose statistic is the largest distance between the cumulative distributions.
static struct test_result kolmogorov(const struct histogram pair[2], const struct bin total[2]) {
  struct test_result result = {.test = TEST_KOLMOGOROV};
  struct pool below = {0};
  for (size_t i = 0; i < pair->bin_count; i++) {
    add_bins(&below, pair, i);
    double distance = fabs(below.side[0].value / total[0].value - below.side[1].value / total[1].value);
    result.statistic = fmax(result.statistic, distance);
  }
  double entries = total[0].value * total[1].value / (total[0].value + total[1].value);
  result.chance = kolmogorov_tail(result.statistic * sqrt(entries));
  return result;
}

static bool is_count(double value) { return value >= 0 && value == floor(value); }

// Whether each bin is a whole number of entries, with the variance that such a count has.
static bool is_unweighted(const struct histogram *histogram) {
  for (const struct bin *bin = histogram->bins; bin < histogram->bins + histogram->bin_count; bin++)
    if (!is_count(bin->value) || !is_count(bin->entries) ||
        (histogram->has_variances && fabs(bin->variance - bin->value) > 0.01 * bin->value))
      return false;
  return true;
}

struct test_result samples_test(const struct histogram pair[2], enum test test) {
  ASSERT(pair[0].content == pair[1].content && pair[0].bin_count == pair[1].bin_count);
  if (pair->content == CONTENT_MEANS) return test_means(pair);
  struct pool total = {0};
  for (size_t i = 0; i < pair->bin_count; i++) add_bins(&total, pair, i);
  bool is_counted[] = {is_unweighted(&pair[0]), is_unweighted(&pair[1])};
  struct bin both = total.side[0];
  add_bin(&both, total.side[1]);
  if (!isfinite(both.value) || !isfinite(both.variance) || !isfinite(both.entries))
    return (struct test_result){.obstacle = "it has bins that are not finite"};
  if ((!is_counted[0] && !pair[0].has_variances) || (!is_counted[1] && !pair[1].has_variances))
    return (struct test_result){.obstacle = "its contents are not counts, and come without errors"};
  if (pair->content == CONTENT_EFFICIENCY)
    return chi_square(pair, &total, (struct method){.is_full = has_trials, .term = trials_term});
  // Without a shape on one side, all that is left to ask is whether the other could have been empty too.
  if (total.side[0].value == 0 || total.side[1].value == 0) {
    double entries = effective(total.side[0]) + effective(total.side[1]);
    return (struct test_result){
        .test = TEST_CHI_SQUARE, .statistic = entries, .freedom = 1, .chance = chi_square_tail(entries, 1)};
  }
  if (!is_counted[0] || !is_counted[1])
    return chi_square(pair, &total,
                      (struct method){.is_full = has_weights, .term = weights_term, .constraints = 1});
  if (test == TEST_KOLMOGOROV && pair->axis_count == 1 && !pair->axes->spans.items->label)
    return kolmogorov(pair, total.side);
  return chi_square(pair, &total,
                    (struct method){.is_full = has_counts, .term = counts_term, .constraints = 1});
}
