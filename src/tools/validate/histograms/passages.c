#include "tools/validate/histograms/passages.h"

#include "base/text.h"
#include "tools/validate/histograms/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_SHOWN = 60 };

struct histogram *passages_begin(struct histograms *histograms, const char *name) {
  struct histogram *histogram = LIST_ADD(histograms->all);
  histogram->name = text_copy(name);
  histogram->content = CONTENT_TEXT;
  return histogram;
}

struct passage *passages_add(struct histogram *histogram, char *where, const char *text, char mark) {
  struct passage *passage = LIST_ADD(histogram->passages);
  passage->where = where;
  passage->text = text_copy(text);
  passage->is_number = numbers_read(text, mark, &passage->number) == A_NUMBER;
  return passage;
}

static int by_where(const void *left, const void *right) {
  const struct passage *a = left;
  const struct passage *b = right;
  int order = strverscmp(a->where, b->where);
  if (order) return order;
  return strcmp(a->text, b->text);
}

void passages_sort(struct histogram *histogram) { LIST_SORT(histogram->passages, by_where); }

// Whether two values are the same, within the tolerance for numbers. Either may be NULL. Two sums of bins
// always agree, as a change in the bins is reported by itself.
static bool agree(const struct passage *a, const struct passage *b, const struct criteria *criteria) {
  if (!a || !b || strcmp(a->where, b->where) != 0) return false;
  if (a->is_sum && b->is_sum) return true;
  if (a->is_number && b->is_number) return criteria_allow(criteria, a->number, b->number);
  return !strcmp(a->text, b->text);
}

static const struct passage *passage_at(const struct histogram *histogram, size_t index) {
  if (index >= histogram->passages.count) return NULL;
  return &histogram->passages.items[index];
}

static void append_passage(char **text, const struct passage *passage) {
  if (!passage) {
    text_append(text, "nothing");
    return;
  }
  char *shown = text_shortened(passage->text, LONGEST_SHOWN);
  text_append(text, "'%s'", shown);
  if (*passage->where) text_append(text, " at %s", passage->where);
  free(shown);
}

static char *describe_difference(const struct match *match, size_t index) {
  if (match->second->is_other_file)
    return text_copy("it differs, and is not named as a histogram file is; list it under files or ignore");
  char *text = text_copy("compared as text, it has ");
  append_passage(&text, passage_at(match->second, index));
  text_append(&text, " against ");
  append_passage(&text, passage_at(match->first, index));
  return text;
}

// Whether there are several values and all are NaN. Two such results are equal, but nothing shows that they
// are right.
static bool has_only_nan(const struct histogram *histogram) {
  LIST_EACH (passage, histogram->passages)
    if (!passage->is_number || !isnan(passage->number)) return false;
  return histogram->passages.count > 1;
}

void passages_compare(struct match *match, const struct criteria *criteria) {
  size_t count = match->first->passages.count;
  size_t differing = 0;
  if (match->second->passages.count > count) count = match->second->passages.count;
  for (size_t i = 0; i < count; i++) {
    if (agree(passage_at(match->first, i), passage_at(match->second, i), criteria)) continue;
    if (!differing) match->why = describe_difference(match, i);
    differing++;
  }
  if (!differing && !has_only_nan(match->first)) {
    match->likeness = LIKENESS_IDENTICAL;
    return;
  }
  // Independent samples, and files that are not read, may differ for good reasons, so they count as untested.
  bool is_a_change = differing && criteria->test == TEST_BINS && !match->second->is_other_file;
  if (!differing) match->why = text_copy("it is all NaN on both sides");
  match->likeness = is_a_change ? LIKENESS_CHANGED : LIKENESS_UNTESTED;
  match->distance = (double)differing / (double)count;
}
