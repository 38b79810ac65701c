#include "tools/validate/histograms/comparison.h"

#include "base/invariant.h"
#include "base/text.h"
#include "tools/validate/histograms/align.h"
#include "tools/validate/histograms/pairing.h"
#include "tools/validate/histograms/text_values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  int rank; // the lowest is listed first
} agreements[AGREEMENT_COUNT] = {
    [AGREEMENT_MISSING] = {"missing", 0},   [AGREEMENT_CHANGED] = {"changed", 1},
    [AGREEMENT_UNTESTED] = {"untested", 2}, [AGREEMENT_ADDED] = {"added", 3},
    [AGREEMENT_AGREES] = {"agrees", 4},     [AGREEMENT_IDENTICAL] = {"identical", 5},
};

const char *agreement_name(enum agreement agreement) { return agreements[agreement].name; }

static bool is_equal(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

bool criteria_allow(const struct criteria *criteria, double a, double b) {
  double difference = fabs(a - b);
  return is_equal(a, b) || (isfinite(difference) &&
                            difference <= criteria->absolute + criteria->relative * fmax(fabs(a), fabs(b)));
}

// A bin's standard error. It keeps the sign of a negative variance, which is wrong but must still be
// compared.
static double error_of(struct bin bin) { return copysign(sqrt(fabs(bin.variance)), bin.variance); }

// The numbers by which two bins are compared.
enum { MEASURE_VALUE, MEASURE_ENTRIES, MEASURE_ERROR, MEASURE_COUNT };

// Fills in the measures of one side's bin. The error counts only if both sides state one, and the mean of an
// empty bin does not count.
static void measures_of(const struct histogram pair[2], int side, size_t index,
                        double measures[MEASURE_COUNT]) {
  struct bin bin = pair[side].bins[index];
  bool has_errors = pair->content == CONTENT_COUNTS && pair[0].has_variances && pair[1].has_variances;
  bool is_empty_mean = pair->content == CONTENT_MEANS && bin.entries == 0;
  measures[MEASURE_VALUE] = is_empty_mean ? 0 : bin.value;
  measures[MEASURE_ENTRIES] = bin.entries;
  measures[MEASURE_ERROR] = has_errors ? error_of(bin) : 0;
}

static char *describe_bin(const struct histogram *histogram, size_t index, bool with_error) {
  struct bin bin = histogram->bins[index];
  if (histogram->content != CONTENT_COUNTS) return text_format("%.10g of %.10g", bin.value, bin.entries);
  if (with_error) return text_format("%.10g +- %.10g", bin.value, error_of(bin));
  return text_format("%.12g", bin.value);
}

// Says how many bins are beyond the tolerance, and gives the numbers of the worst. If its values are equal,
// it is the errors that differ, and they are shown.
static char *describe_worst(const struct histogram pair[2], size_t beyond, size_t worst) {
  bool with_error = is_equal(pair[0].bins[worst].value, pair[1].bins[worst].value);
  char *name = histogram_bin_name(pair, worst);
  char *first = describe_bin(&pair[0], worst, with_error);
  char *second = describe_bin(&pair[1], worst, with_error);
  char *text =
      text_format("%zu of %s differ%s, most at %s: %s against %s", beyond,
                  text_count(pair->bin_count, "bin").text, beyond == 1 ? "s" : "", name, second, first);
  free(name);
  free(first);
  free(second);
  return text;
}

// Compares two aligned histograms bin by bin, and fills in the match. Returns whether a bin is finite on one
// side only, which no statistical test can excuse.
static bool compare_bins(const struct histogram pair[2], const struct criteria *criteria,
                         struct match *match) {
  size_t beyond = 0; // how many bins differ by more than the tolerance
  size_t worst = 0;
  double worst_difference = -1;
  double total_difference = 0;
  double total_size = 0;
  bool is_identical = true;
  bool is_broken = false;
  for (size_t i = 0; i < pair->bin_count; i++) {
    double a[MEASURE_COUNT];
    double b[MEASURE_COUNT];
    measures_of(pair, 0, i, a);
    measures_of(pair, 1, i, b);
    double difference = 0;
    bool is_beyond = false;
    for (int k = 0; k < MEASURE_COUNT; k++) {
      is_identical &= is_equal(a[k], b[k]);
      is_beyond |= !criteria_allow(criteria, a[k], b[k]);
      if (isfinite(a[k] - b[k])) {
        difference += fabs(a[k] - b[k]);
        total_size += fabs(a[k]) + fabs(b[k]);
      } else if (!is_equal(a[k], b[k])) {
        difference = INFINITY;
      }
    }
    is_broken |= isfinite(a[MEASURE_VALUE]) != isfinite(b[MEASURE_VALUE]);
    total_difference += difference;
    if (!is_beyond) continue;
    beyond++;
    if (difference > worst_difference) {
      worst_difference = difference;
      worst = i;
    }
  }

  match->agreement = AGREEMENT_IDENTICAL;
  if (is_identical) return is_broken;
  match->distance = fmin(1, total_difference / total_size);
  match->agreement = AGREEMENT_AGREES;
  if (beyond) {
    match->agreement = AGREEMENT_CHANGED;
    match->why = describe_worst(pair, beyond, worst);
  }
  return is_broken;
}

// Makes a statistical test of two histograms whose bins differ. They count as agreeing until
// pick_significant has seen the whole set.
static void test_samples(const struct histogram pair[2], enum test wanted, struct match *match) {
  match->test = samples_test(pair, wanted);
  const struct test_result *test = &match->test;
  free(match->why);
  if (test->obstacle) {
    match->agreement = AGREEMENT_UNTESTED;
    match->why = text_copy(test->obstacle);
    return;
  }
  match->agreement = AGREEMENT_AGREES;
  if (test->test == TEST_KOLMOGOROV)
    match->why = text_format("Kolmogorov-Smirnov distance %.3g, p = %.2g", test->statistic, test->chance);
  else
    match->why = text_format("chi-square %.1f for %.0f degrees of freedom, p = %.2g", test->statistic,
                             test->freedom, test->chance);
}

// A statistical test is made only if the bins differ. Histograms that are equal only in being all NaN do not
// pass.
static void compare_aligned(struct match *match, const struct histogram pair[2],
                            const struct criteria *criteria) {
  bool is_broken = compare_bins(pair, criteria, match);
  if (match->agreement == AGREEMENT_CHANGED) {
    if (!is_broken && criteria->test != TEST_BINS) test_samples(pair, criteria->test, match);
  } else if (match->first->not_finite && match->second->not_finite) {
    match->agreement = AGREEMENT_UNTESTED;
    match->why =
        text_format("all its %s are NaN, infinite or empty on both sides", match->second->not_finite);
  }
}

static const char *unit_name(const struct histogram *histogram) {
  return *histogram->unit ? histogram->unit : "no unit";
}

// Fills in a match that has both sides. Histograms that cannot be put on the same bins have changed.
static void compare(struct match *match, const struct criteria *criteria) {
  const struct histogram *first = match->first;
  const struct histogram *second = match->second;
  if (first->content == CONTENT_TEXT && second->content == CONTENT_TEXT) {
    text_values_compare(match, criteria);
    return;
  }
  struct histogram pair[2] = {0};
  match->why = text_copy(align(first, second, pair));
  if (!match->why && first->unit && second->unit && strcmp(first->unit, second->unit) != 0)
    match->why = text_format("its cells have %s against %s", unit_name(second), unit_name(first));
  if (match->why) {
    match->agreement = AGREEMENT_CHANGED;
    match->distance = 1;
  } else {
    compare_aligned(match, pair, criteria);
  }
  histogram_free(&pair[0]);
  histogram_free(&pair[1]);
}

// The p-value of the match's test, or 0 if none was made.
static double chance_of(const struct match *match) {
  if (match->test.test == TEST_BINS) return 0;
  return match->test.chance;
}

// Orders matches by their agreement, then by p-value, then by distance, and last by title.
static int worst_first(const void *left, const void *right) {
  const struct match *a = left;
  const struct match *b = right;
  if (a->agreement != b->agreement) return agreements[a->agreement].rank - agreements[b->agreement].rank;
  if (chance_of(a) < chance_of(b)) return -1;
  if (chance_of(a) != chance_of(b)) return 1;
  if (a->distance < b->distance) return 1;
  if (a->distance != b->distance) return -1;
  return strverscmp(a->title, b->title);
}

// Marks as changed the tested matches that are significant by Holm's method, which bounds the chance of any
// false alarm in the set. They must be in rising order of their p-values.
static void pick_significant(struct set_comparison *comparison, double significance) {
  size_t left = 0;
  LIST_EACH (match, comparison->matches) left += match->test.test != TEST_BINS;
  LIST_EACH (match, comparison->matches) {
    if (match->test.test == TEST_BINS) continue;
    if (match->test.chance * (double)left > significance) return;
    left--;
    match->agreement = AGREEMENT_CHANGED;
  }
}

// Whether the variances say anything. ROOT and boost-histogram may store ones that only repeat the counts,
// whereas a table has such a column on purpose.
static bool has_own_uncertainties(const struct histogram *histogram) {
  if (!histogram->has_variances || histogram->heading) return histogram->has_variances;
  for (const struct bin *bin = histogram->bins; bin < histogram->bins + histogram->bin_count; bin++)
    if (!(fabs(bin->variance - bin->value) <= 1e-6 * bin->value)) return true;
  return false;
}

// Uncertainties that only one side has are missing or added, as a histogram would be.
static void add_lone_uncertainties(struct set_comparison *comparison, const struct criteria *criteria) {
  size_t count = comparison->matches.count; // the list grows
  for (size_t i = 0; i < count; i++) {
    const struct histogram *first = comparison->matches.items[i].first;
    const struct histogram *second = comparison->matches.items[i].second;
    if (!first || !second || first->content != second->content ||
        first->has_variances == second->has_variances)
      continue;
    if (!has_own_uncertainties(first) && !has_own_uncertainties(second)) continue;
    char *title = text_format("%s (uncertainties)", comparison->matches.items[i].title);
    if (pairing_ignores(second, title, criteria))
      free(title);
    else
      *LIST_ADD(comparison->matches) = (struct match){
          .agreement = first->has_variances ? AGREEMENT_MISSING : AGREEMENT_ADDED, .title = title};
  }
}

// Text is listed only if it has changed, or if one side lacks text that is not optional.
static bool is_worth_listing(const struct match *match) {
  const struct histogram *either = match->first ? match->first : match->second;
  ASSERT(either);
  if (either->content != CONTENT_TEXT) return true;
  if (match->first && match->second) return match->agreement != AGREEMENT_IDENTICAL;
  return !either->is_optional;
}

static void drop_unchanged_text(struct set_comparison *comparison) {
  struct set_comparison kept = {0};
  LIST_EACH (match, comparison->matches) {
    if (is_worth_listing(match))
      *LIST_ADD(kept.matches) = *match;
    else
      free(match->title);
  }
  free(comparison->matches.items);
  comparison->matches = kept.matches;
}

struct set_comparison set_comparison_make(const struct histograms *first, const struct histograms *second,
                                          const struct criteria *criteria) {
  struct set_comparison comparison = {0};
  pairing_make_matches(&comparison, (const struct histograms *[]){first, second}, criteria);
  LIST_EACH (match, comparison.matches) {
    match->agreement = match->first ? AGREEMENT_MISSING : AGREEMENT_ADDED;
    if (match->first && match->second) compare(match, criteria);
  }
  drop_unchanged_text(&comparison);
  add_lone_uncertainties(&comparison, criteria);
  // Holm's method needs the order, and then changes it.
  LIST_SORT(comparison.matches, worst_first);
  pick_significant(&comparison, criteria->significance);
  LIST_SORT(comparison.matches, worst_first);
  LIST_EACH (match, comparison.matches) comparison.counts[match->agreement]++;
  return comparison;
}

void set_comparison_free(struct set_comparison *comparison) {
  LIST_EACH (match, comparison->matches) {
    free(match->title);
    free(match->why);
  }
  free(comparison->matches.items);
}
