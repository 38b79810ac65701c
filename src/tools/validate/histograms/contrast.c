#include "tools/validate/histograms/contrast.h"

#include "base/table.h"
#include "base/text.h"
#include "tools/validate/histograms/align.h"
#include "tools/validate/histograms/passages.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_equal(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

bool criteria_allow(const struct criteria *criteria, double a, double b) {
  double difference = fabs(a - b);
  return is_equal(a, b) || (isfinite(difference) &&
                            difference <= criteria->absolute + criteria->relative * fmax(fabs(a), fabs(b)));
}

// A negative variance is wrong, but two of them may still differ.
static double error_of(struct bin bin) { return copysign(sqrt(fabs(bin.variance)), bin.variance); }

// What two bins are compared by: value, entries, and the error where both sides state one.
static void measures_of(const struct histogram pair[2], int side, size_t index, double measures[3]) {
  struct bin bin = pair[side].bins[index];
  bool has_errors = pair->content == CONTENT_COUNTS && pair[0].has_variances && pair[1].has_variances;
  measures[0] = pair->content == CONTENT_MEANS && bin.entries == 0 ? 0 : bin.value;
  measures[1] = bin.entries;
  measures[2] = has_errors ? error_of(bin) : 0;
}

static char *describe_bin(const struct histogram *histogram, size_t index, bool with_error) {
  struct bin bin = histogram->bins[index];
  return histogram->content != CONTENT_COUNTS ? text_format("%.10g of %.10g", bin.value, bin.entries)
         : with_error                         ? text_format("%.10g +- %.10g", bin.value, error_of(bin))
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
      is_beyond |= !criteria_allow(criteria, a[k], b[k]);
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

static void compare_aligned(struct match *match, const struct histogram pair[2],
                            const struct criteria *criteria) {
  bool is_broken = compare_bins(pair, criteria, match);
  if (match->likeness == LIKENESS_CHANGED) {
    if (!is_broken && criteria->test != TEST_BINS) test_samples(pair, criteria->test, match);
  } else if (match->first->lost && match->second->lost) {
    match->likeness = LIKENESS_UNTESTED;
    match->why = text_format("all its %s are NaN, infinite or empty on both sides", match->second->lost);
  }
}

static const char *unit_name(const struct histogram *histogram) {
  return *histogram->unit ? histogram->unit : "no unit";
}

static void compare(struct match *match, const struct criteria *criteria) {
  const struct histogram *first = match->first, *second = match->second;
  if (first->content == CONTENT_TEXT && second->content == CONTENT_TEXT) {
    passages_compare(match, criteria);
    return;
  }
  struct histogram pair[2] = {0};
  match->why = text_copy(align(first, second, pair));
  if (!match->why && first->unit && second->unit && strcmp(first->unit, second->unit) != 0)
    match->why = text_format("its cells have %s against %s", unit_name(second), unit_name(first));
  if (match->why) {
    match->likeness = LIKENESS_CHANGED;
    match->distance = 1;
  } else {
    compare_aligned(match, pair, criteria);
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

// The one file that has its histograms, or NULL.
static const char *only_file(const struct histograms *set) {
  const char *file = NULL;
  LIST_EACH (histogram, set->all) {
    if (histogram->content == CONTENT_TEXT) continue;
    if (file && strcmp(file, histogram->file) != 0) return NULL;
    file = histogram->file;
  }
  return file;
}

static bool is_ignored(const struct histogram *histogram, const char *title,
                       const struct criteria *criteria) {
  LIST_EACH (glob, criteria->ignored)
    if (!fnmatch(*glob, histogram->name, 0) || !fnmatch(*glob, histogram->file, 0) ||
        !fnmatch(*glob, title, 0))
      return true;
  return false;
}

// The case of a column's heading does not matter.
static char *key_of(const struct histogram *histogram, const char *name, const char *nameless_file) {
  bool is_by_name = nameless_file && !strcmp(nameless_file, histogram->file);
  char *key = text_format("%s\n%s", is_by_name ? "" : histogram->file, name);
  if (histogram->heading && text_ends_with(name, histogram->heading))
    for (char *letter = key + strlen(key) - strlen(histogram->heading); *letter; letter++)
      *letter = (char)tolower((unsigned char)*letter);
  return key;
}

// A table's only column goes by its heading where the other side has more columns.
static char *choose_key(const struct histogram *histogram, const char *nameless_file,
                        const struct table *others) {
  char *key = key_of(histogram, histogram->full_name ? histogram->full_name : histogram->name, nameless_file);
  if (table_get(others, key, strlen(key))) return key;
  free(key);
  return key_of(histogram, histogram->name, nameless_file);
}

// Where each side has one file, its name does not matter: cpu.csv is compared with gpu.csv.
static void pair_up(struct contrast *contrast, const struct histograms *const sets[2],
                    const struct criteria *criteria) {
  const char *nameless[] = {only_file(sets[0]), only_file(sets[1])};
  if (!nameless[0] || !nameless[1]) nameless[0] = nameless[1] = NULL;
  struct table numbers = {0}, keys[2] = {0};
  for (int side = 0; side < 2; side++)
    LIST_EACH (histogram, sets[side]->all) {
      char *key = key_of(histogram, histogram->name, nameless[side]);
      *table_slot(&keys[side], key, strlen(key)) = histogram;
      free(key);
    }
  for (int side = 1; side >= 0; side--)
    LIST_EACH (histogram, sets[side]->all) {
      char *title = histogram_title(histogram), *key = choose_key(histogram, nameless[side], &keys[!side]);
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

// ROOT and boost-histogram may store variances that only repeat the counts. A table's column was asked for.
static bool has_own_uncertainties(const struct histogram *histogram) {
  if (!histogram->has_variances || histogram->heading) return histogram->has_variances;
  for (const struct bin *bin = histogram->bins; bin < histogram->bins + histogram->bin_count; bin++)
    if (!(fabs(bin->variance - bin->value) <= 1e-6 * bin->value)) return true;
  return false;
}

// Uncertainties that only one side has are missing or added, as a histogram would be.
static void add_lone_uncertainties(struct contrast *contrast, const struct criteria *criteria) {
  for (size_t i = 0, count = contrast->matches.count; i < count; i++) {
    const struct histogram *first = contrast->matches.items[i].first,
                           *second = contrast->matches.items[i].second;
    if (!first || !second || first->content != second->content ||
        first->has_variances == second->has_variances)
      continue;
    if (!has_own_uncertainties(first) && !has_own_uncertainties(second)) continue;
    char *title = text_format("%s (uncertainties)", contrast->matches.items[i].title);
    if (is_ignored(second, title, criteria))
      free(title);
    else
      *LIST_ADD(contrast->matches) = (struct match){
          .likeness = first->has_variances ? LIKENESS_MISSING : LIKENESS_ADDED, .title = title};
  }
}

static bool is_worth_listing(const struct match *match) {
  const struct histogram *either = match->first ? match->first : match->second;
  if (either->content != CONTENT_TEXT) return true;
  return match->first && match->second ? match->likeness != LIKENESS_IDENTICAL : !either->is_optional;
}

static void drop_unchanged_text(struct contrast *contrast) {
  struct contrast kept = {0};
  LIST_EACH (match, contrast->matches) {
    if (is_worth_listing(match))
      *LIST_ADD(kept.matches) = *match;
    else
      free(match->title);
  }
  free(contrast->matches.items);
  contrast->matches = kept.matches;
}

struct contrast contrast_make(const struct histograms *first, const struct histograms *second,
                              const struct criteria *criteria) {
  struct contrast contrast = {0};
  pair_up(&contrast, (const struct histograms *[]){first, second}, criteria);
  LIST_EACH (match, contrast.matches) {
    match->likeness = match->first ? LIKENESS_MISSING : LIKENESS_ADDED;
    if (match->first && match->second) compare(match, criteria);
  }
  drop_unchanged_text(&contrast);
  add_lone_uncertainties(&contrast, criteria);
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
