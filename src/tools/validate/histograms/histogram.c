#include "tools/validate/histograms/histogram.h"

#include "base/invariant.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

bool histogram_make_bins(struct histogram *histogram) {
  // The product is a double, so that huge axes cannot make it wrap round.
  double count = 1;
  for (size_t i = 0; i < histogram->axis_count; i++) count *= (double)histogram->axes[i].spans.count;
  if (count > MOST_BINS) return false;
  histogram->bin_count = (size_t)count;
  histogram->bins = memory_zeroed((histogram->bin_count + 1) * sizeof(struct bin));
  return true;
}

void histogram_locate(const struct histogram *histogram, size_t bin, size_t positions[MOST_AXES]) {
  ASSERT(bin < histogram->bin_count);
  for (size_t i = histogram->axis_count; i-- > 0;) {
    size_t size = histogram->axes[i].spans.count;
    positions[i] = bin % size;
    bin /= size;
  }
}

double histogram_height(enum content content, struct bin bin) {
  if (content == CONTENT_COUNTS) return bin.value;
  if (bin.entries == 0) return NAN;
  if (content == CONTENT_EFFICIENCY) return bin.value / bin.entries;
  return bin.value;
}

size_t histograms_count(const struct histograms *histograms) {
  size_t count = 0;
  LIST_EACH (histogram, histograms->all) count += histogram->content != CONTENT_TEXT;
  return count;
}

char *histogram_title(const struct histogram *histogram) {
  if (!*histogram->name) return text_format("%s", histogram->file);
  return text_format("%s: %s", histogram->file, histogram->name);
}

static char *span_name(const struct span *span) {
  if (span->label) return text_copy(span->label);
  if (span->low == -INFINITY) return text_copy("underflow");
  if (span->high == INFINITY) return text_copy("overflow");
  if (span->low == span->high) return text_format("%g", span->low);
  return text_format("%g to %g", span->low, span->high);
}

char *histogram_bin_name(const struct histogram *histogram, size_t bin) {
  size_t positions[MOST_AXES] = {0};
  histogram_locate(histogram, bin, positions);
  char *text = text_copy(histogram->axis_count ? "" : "its one bin");
  for (size_t i = 0; i < histogram->axis_count; i++) {
    char *name = span_name(&histogram->axes[i].spans.items[positions[i]]);
    text_append(&text, "%s%s", i ? ", " : "", name);
    free(name);
  }
  return text;
}

void histogram_free(struct histogram *histogram) {
  for (struct axis *axis = histogram->axes; axis < histogram->axes + MOST_AXES; axis++) {
    LIST_EACH (span, axis->spans) free(span->label);
    free(axis->spans.items);
    free(axis->title);
  }
  LIST_EACH (text_value, histogram->text_values) {
    free(text_value->where);
    free(text_value->text);
  }
  free(histogram->text_values.items);
  free(histogram->unit);
  free(histogram->heading);
  free(histogram->file);
  free(histogram->name);
  free(histogram->full_name);
  free(histogram->bins);
  *histogram = (struct histogram){0};
}

void histograms_free(struct histograms *histograms) {
  LIST_EACH (histogram, histograms->all) histogram_free(histogram);
  free(histograms->all.items);
  *histograms = (struct histograms){0};
}
