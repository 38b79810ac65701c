#include "histograms/contrast.h"

#include "base/table.h"
#include "base/text.h"
#include "histograms/align.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_equal(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

static bool is_within(double a, double b, const struct criteria *criteria) {
  double difference = fabs(a - b);
  return is_equal(a, b) || (isfinite(difference) &&
                            difference <= criteria->absolute + criteria->relative * fmax(fabs(a), fabs(b)));
}

// What two bins are compared by: value, entries, and the error where both sides state one.
static void measures_of(const struct histogram pair[2], int side, size_t index, double measures[3]) {
  struct bin bin = pair[side].bins[index];
  bool has_errors = pair->content == CONTENT_COUNTS && pair[0].has_variances && pair[1].has_variances;
  measures[0] = pair->content == CONTENT_MEANS && bin.entries == 0 ? 0 : bin.value;
  measures[1] = bin.entries;
  measures[2] = has_errors ? sqrt(bin.variance) : 0;
}

static char *describe_bin(const struct histogram *histogram, size_t index, bool with_error) {
  struct bin bin = histogram->bins[index];
  return histogram->content != CONTENT_COUNTS ? text_format("%.10g of %.10g", bin.value, bin.entries)
         : with_error                         ? text_format("%.10g +- %.10g", bin.value, sqrt(bin.variance))
                                              : text_format("%.12g", bin.value);
}

static char *describe_worst(const struct histogram pair[2], size_t beyond, size_t worst) {
  bool with_error = is_equal(pair[0].bins[worst].value, pair[1].bins[worst].value);
  char *name = histogram_bin_name(pair, worst), *first = describe_bin(&pair[0], worst, with_error),
       *second = describe_bin(&pair[1], worst, with_error);
  char *text =
      text_format("%zu of %s differ%s, most at %s: %s against %s", beyond,
                  text_count(pair->bin_count, "bin").text, beyond == 1 ? "s" : "", name, second, first);
  free(name);
  free(first);
  free(second);
  return text;
}

// Gives whether a bin is finite on one side only.
static bool compare_bins(const struct histogram pair[2], const struct criteria *criteria,
                         struct match *match) {
  size_t beyond = 0, worst = 0;
  double largest = -1, apart = 0, size = 0;
  bool is_identical = true, is_broken = false;
  for (size_t i = 0; i < pair->bin_count; i++) {
    double a[3], b[3], difference = 0;
    measures_of(pair, 0, i, a);
    measures_of(pair, 1, i, b);
    bool is_beyond = false;
    for (int k = 0; k < 3; k++) {
      is_identical &= is_equal(a[k], b[k]);
      is_beyond |= !is_within(a[k], b[k], criteria);
      if (!is_equal(a[k], b[k])) difference += isfinite(a[k] - b[k]) ? fabs(a[k] - b[k]) : INFINITY;
      if (isfinite(a[k] - b[k])) size += fabs(a[k]) + fabs(b[k]);
    }
    is_broken |= isfinite(a[0]) != isfinite(b[0]);
    apart += difference;
    beyond += is_beyond;
    if (is_beyond && difference > largest) largest = difference, worst = i;
  }
  match->distance = is_identical ? 0 : fmin(1, apart / size);
  match->likeness = is_identical ? LIKENESS_IDENTICAL : beyond ? LIKENESS_CHANGED : LIKENESS_AGREES;
  if (beyond) match->why = describe_worst(pair, beyond, worst);
  return is_broken;
}

static void test_samples(const struct histogram pair[2], enum test wanted, struct match *match) {
  const struct test_result *test = &match->test;
  match->test = samples_test(pair, wanted);
  match->likeness = test->obstacle ? LIKENESS_UNTESTED : LIKENESS_AGREES;
  free(match->why);
  match->why = test->obstacle ? text_copy(test->obstacle)
               : test->test == TEST_KOLMOGOROV
                   ? text_format("Kolmogorov-Smirnov distance %.3g, p = %.2g", test->statistic, test->chance)
                   : text_format("chi-square %.1f for %.0f degrees of freedom, p = %.2g", test->statistic,
                                 test->freedom, test->chance);
}

static void compare(struct match *match, const struct criteria *criteria) {
  struct histogram pair[2] = {0};
  const char *misfit = align(match->first, match->second, pair);
  if (misfit) {
    match->likeness = LIKENESS_CHANGED;
    match->distance = 1;
    match->why = text_copy(misfit);
  } else if (!compare_bins(pair, criteria, match) && match->likeness == LIKENESS_CHANGED &&
             criteria->test != TEST_BINS) {
    test_samples(pair, criteria->test, match);
  }
  histogram_free(&pair[0]);
  histogram_free(&pair[1]);
}

static double chance_of(const struct match *match) {
  return match->test.test == TEST_BINS ? 0 : match->test.chance;
}

static int worst_first(const void *left, const void *right) {
  const struct match *a = left, *b = right;
  if (a->likeness != b->likeness) return (int)a->likeness - (int)b->likeness;
  if (chance_of(a) != chance_of(b)) return chance_of(a) < chance_of(b) ? -1 : 1;
  return a->distance != b->distance ? (a->distance < b->distance ? 1 : -1) : strverscmp(a->title, b->title);
}

// Holm's method. The tested ones come in order of their chances.
static void pick_significant(struct contrast *contrast, double significance) {
  size_t left = 0;
  LIST_EACH (match, contrast->matches) left += match->test.test != TEST_BINS;
  LIST_EACH (match, contrast->matches) {
    if (match->test.test == TEST_BINS) continue;
    if (match->test.chance * (double)left-- > significance) return;
    match->likeness = LIKENESS_CHANGED;
  }
}

static bool has_one_file(const struct histograms *set) {
  return set->all.count && !strcmp(set->all.items->file, set->all.items[set->all.count - 1].file);
}

static bool is_ignored(const struct histogram *histogram, const char *title,
                       const struct criteria *criteria) {
  LIST_EACH (glob, criteria->ignored)
    if (!fnmatch(*glob, histogram->name, 0) || !fnmatch(*glob, histogram->file, 0) ||
        !fnmatch(*glob, title, 0))
      return true;
  return false;
}

static char *key_of(const struct histogram *histogram, const char *name, bool is_by_name) {
  return text_format("%s\n%s", is_by_name ? "" : histogram->file, name);
}

// A table's only column goes by its heading where the other side has more columns.
static char *choose_key(const struct histogram *histogram, bool is_by_name, const struct table *others) {
  char *key = key_of(histogram, histogram->full_name ? histogram->full_name : histogram->name, is_by_name);
  if (table_get(others, key, strlen(key))) return key;
  free(key);
  return key_of(histogram, histogram->name, is_by_name);
}

// Where each side has one file, its name does not matter: cpu.csv is compared with gpu.csv.
static void pair_up(struct contrast *contrast, const struct histograms *const sets[2],
                    const struct criteria *criteria) {
  bool is_by_name = has_one_file(sets[0]) && has_one_file(sets[1]);
  struct table numbers = {0}, keys[2] = {0};
  for (int side = 0; side < 2; side++)
    LIST_EACH (histogram, sets[side]->all) {
      char *key = key_of(histogram, histogram->name, is_by_name);
      *table_slot(&keys[side], key, strlen(key)) = histogram;
      free(key);
    }
  for (int side = 1; side >= 0; side--)
    LIST_EACH (histogram, sets[side]->all) {
      char *title = histogram_title(histogram), *key = choose_key(histogram, is_by_name, &keys[!side]);
      while (!is_ignored(histogram, title, criteria)) {
        size_t number = table_number(&numbers, key, strlen(key));
        if (number >= contrast->matches.count) LIST_ADD(contrast->matches)->title = text_copy(title);
        struct match *match = &contrast->matches.items[number];
        const struct histogram **place = side ? &match->second : &match->first;
        if (!*place) {
          *place = histogram;
          break;
        }
        text_append(&key, "'"); // two columns may have one heading
      }
      free(key);
      free(title);
    }
  table_free(&numbers, NULL);
  table_free(&keys[0], NULL);
  table_free(&keys[1], NULL);
}

struct contrast contrast_make(const struct histograms *first, const struct histograms *second,
                              const struct criteria *criteria) {
  struct contrast contrast = {0};
  pair_up(&contrast, (const struct histograms *[]){first, second}, criteria);
  LIST_EACH (match, contrast.matches) {
    match->likeness = match->first ? LIKENESS_MISSING : LIKENESS_ADDED;
    if (match->first && match->second) compare(match, criteria);
  }
  LIST_SORT(contrast.matches, worst_first);
  pick_significant(&contrast, criteria->significance);
  LIST_SORT(contrast.matches, worst_first);
  LIST_EACH (match, contrast.matches) contrast.counts[match->likeness]++;
  return contrast;
}

void contrast_free(struct contrast *contrast) {
  LIST_EACH (match, contrast->matches) {
    free(match->title);
    free(match->why);
  }
  free(contrast->matches.items);
}
