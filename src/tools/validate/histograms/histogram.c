#include "tools/validate/histograms/histogram.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>

bool histogram_make_bins(struct histogram *histogram) {
  double count = 1;
  for (size_t i = 0; i < histogram->axis_count; i++) count *= (double)histogram->axes[i].spans.count;
  if (count > MOST_BINS) return false;
  histogram->bin_count = (size_t)count;
  histogram->bins = memory_zeroed((histogram->bin_count + 1) * sizeof(struct bin));
  return true;
}

void histogram_locate(const struct histogram *histogram, size_t bin, size_t positions[MOST_AXES]) {
  for (size_t i = histogram->axis_count; i-- > 0; bin /= histogram->axes[i].spans.count)
    positions[i] = bin % histogram->axes[i].spans.count;
}

double histogram_height(enum content content, struct bin bin) {
  if (content == CONTENT_COUNTS) return bin.value;
  return bin.entries == 0 ? NAN : content == CONTENT_EFFICIENCY ? bin.value / bin.entries : bin.value;
}

size_t histograms_count(const struct histograms *histograms) {
  size_t count = 0;
  LIST_EACH (histogram, histograms->all) count += histogram->content != CONTENT_TEXT;
  return count;
}

char *histogram_title(const struct histogram *histogram) {
  return text_format("%s%s%s", histogram->file, *histogram->name ? ": " : "", histogram->name);
}

static char *span_name(const struct span *span) {
  return span->label               ? text_copy(span->label)
         : span->low == -INFINITY  ? text_copy("underflow")
         : span->high == INFINITY  ? text_copy("overflow")
         : span->low == span->high ? text_format("%g", span->low)
                                   : text_format("%g to %g", span->low, span->high);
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
  LIST_EACH (passage, histogram->passages) {
    free(passage->place);
    free(passage->text);
  }
  free(histogram->passages.items);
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
