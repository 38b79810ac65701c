#include "tools/validate/histograms/text_values.h"

#include "base/text.h"
#include "tools/validate/histograms/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_SHOWN = 60 };

struct histogram *text_values_begin(struct histograms *histograms, const char *name) {
  struct histogram *histogram = LIST_ADD(histograms->all);
  histogram->name = text_copy(name);
  histogram->content = CONTENT_TEXT;
  return histogram;
}

struct text_value *text_values_add(struct histogram *histogram, char *where, const char *text,
                                   char decimal_mark) {
  struct text_value *text_value = LIST_ADD(histogram->text_values);
  text_value->where = where;
  text_value->text = text_copy(text);
  text_value->is_number = numbers_read(text, decimal_mark, &text_value->number) == A_NUMBER;
  return text_value;
}

static int by_where(const void *left, const void *right) {
  const struct text_value *a = left;
  const struct text_value *b = right;
  int order = strverscmp(a->where, b->where);
  if (order) return order;
  return strcmp(a->text, b->text);
}

void text_values_sort(struct histogram *histogram) { LIST_SORT(histogram->text_values, by_where); }

// Whether two values are the same, within the tolerance for numbers. Either may be NULL. Two sums of bins
// always agree, as a change in the bins is reported by itself.
static bool agree(const struct text_value *a, const struct text_value *b, const struct criteria *criteria) {
  if (!a || !b || strcmp(a->where, b->where) != 0) return false;
  if (a->is_sum && b->is_sum) return true;
  if (a->is_number && b->is_number) return criteria_allow(criteria, a->number, b->number);
  return !strcmp(a->text, b->text);
}

static const struct text_value *value_at(const struct histogram *histogram, size_t index) {
  if (index >= histogram->text_values.count) return NULL;
  return &histogram->text_values.items[index];
}

static void append_value(char **text, const struct text_value *text_value) {
  if (!text_value) {
    text_append(text, "nothing");
    return;
  }
  char *shown = text_shortened(text_value->text, LONGEST_SHOWN);
  text_append(text, "'%s'", shown);
  if (*text_value->where) text_append(text, " at %s", text_value->where);
  free(shown);
}

static char *describe_difference(const struct match *match, size_t index) {
  if (match->second->is_other_file)
    return text_copy("it differs, and is not named as a histogram file is; list it under files or ignore");
  char *text = text_copy("compared as text, it has ");
  append_value(&text, value_at(match->second, index));
  text_append(&text, " against ");
  append_value(&text, value_at(match->first, index));
  return text;
}

// Whether there are several values and all are NaN. Two such results are equal, but nothing shows that they
// are right.
static bool has_only_nan(const struct histogram *histogram) {
  LIST_EACH (text_value, histogram->text_values)
    if (!text_value->is_number || !isnan(text_value->number)) return false;
  return histogram->text_values.count > 1;
}

void text_values_compare(struct match *match, const struct criteria *criteria) {
  size_t count = match->first->text_values.count;
  size_t differing = 0;
  if (match->second->text_values.count > count) count = match->second->text_values.count;
  for (size_t i = 0; i < count; i++) {
    if (agree(value_at(match->first, i), value_at(match->second, i), criteria)) continue;
    if (!differing) match->why = describe_difference(match, i);
    differing++;
  }
  if (!differing && !has_only_nan(match->first)) {
    match->agreement = AGREEMENT_IDENTICAL;
    return;
  }
  // Independent samples, and files that are not read, may differ for good reasons, so they count as untested.
  bool is_a_change = differing && criteria->test == TEST_BINS && !match->second->is_other_file;
  if (!differing) match->why = text_copy("it is all NaN on both sides");
  match->agreement = is_a_change ? AGREEMENT_CHANGED : AGREEMENT_UNTESTED;
  match->distance = (double)differing / (double)count;
}
