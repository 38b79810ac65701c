#include "tools/validate/histograms/align.h"

#include "base/table.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Edges may have passed through a float, or through six printed digits.
static bool is_same_edge(double a, double b, double width) {
  double size = fmax(fabs(a), fabs(b)), slack = isfinite(width) && width > 0 ? width * 1e-3 : size * 1e-6;
  return a == b || (isfinite(size) && fabs(a - b) <= slack);
}

// Where only centres are known, the distance to the nearer neighbour.
static double width_of(const struct axis *axis, const struct span *span) {
  if (span->high > span->low) return span->high - span->low;
  return fmin(span > axis->spans.items ? span->low - span[-1].high : INFINITY,
              span + 1 < axis->spans.items + axis->spans.count ? span[1].low - span->high : INFINITY);
}

static bool is_same_span(const struct span *a, const struct span *b, double width) {
  return is_same_edge(a->low, b->low, width) && is_same_edge(a->high, b->high, width);
}

static bool is_below(const struct span *a, const struct span *b) {
  return a->high <= b->low || is_same_edge(a->high, b->low, a->high - a->low);
}

// `places[side][i]` gets where that side's span i is in `joined`.
static bool join_numbers(const struct axis *const axes[2], struct axis *joined, size_t *const places[2]) {
  for (size_t i = 0, j = 0; i < axes[0]->spans.count || j < axes[1]->spans.count;) {
    const struct span *a = i < axes[0]->spans.count ? &axes[0]->spans.items[i] : NULL;
    const struct span *b = j < axes[1]->spans.count ? &axes[1]->spans.items[j] : NULL;
    bool is_same = a && b && is_same_span(a, b, fmin(width_of(axes[0], a), width_of(axes[1], b)));
    bool takes_a = a && (!b || is_same || is_below(a, b)),
         takes_b = b && (!a || is_same || (!takes_a && is_below(b, a)));
    if (!takes_a && !takes_b) return false;
    if (takes_a) places[0][i++] = joined->spans.count;
    if (takes_b) places[1][j++] = joined->spans.count;
    *LIST_ADD(joined->spans) = takes_a ? *a : *b;
  }
  return true;
}

static bool join_labels(const struct axis *const axes[2], struct axis *joined, size_t *const places[2]) {
  struct table labels = {0};
  for (int side = 0; side < 2; side++)
    LIST_EACH (span, axes[side]->spans) {
      size_t place = places[side][span - axes[side]->spans.items] =
          table_number(&labels, span->label, strlen(span->label));
      if (place == joined->spans.count) LIST_ADD(joined->spans)->label = text_copy(span->label);
    }
  table_free(&labels, NULL);
  return true;
}

static bool has_labels(const struct axis *axis) { return axis->spans.count && axis->spans.items->label; }

static bool join(const struct axis *const axes[2], struct axis *joined, size_t *const places[2]) {
  joined->title = text_copy(axes[1]->title ? axes[1]->title : axes[0]->title);
  if (axes[0]->spans.count && axes[1]->spans.count && has_labels(axes[0]) != has_labels(axes[1]))
    return false;
  return (has_labels(axes[0]) || has_labels(axes[1]) ? join_labels : join_numbers)(axes, joined, places);
}

static void copy_bins(const struct histogram *from, struct histogram *to, size_t *const places[MOST_AXES]) {
  for (size_t bin = 0; bin < from->bin_count; bin++) {
    size_t positions[MOST_AXES] = {0}, target = 0;
    histogram_locate(from, bin, positions);
    for (size_t i = 0; i < from->axis_count; i++)
      target = target * to->axes[i].spans.count + places[i][positions[i]];
    to->bins[target].value += from->bins[bin].value;
    to->bins[target].variance += from->bins[bin].variance;
    to->bins[target].entries += from->bins[bin].entries;
  }
}

const char *align(const struct histogram *first, const struct histogram *second,
                  struct histogram aligned[2]) {
  if (first->content != second->content) return "it is another kind of histogram";
  if (first->axis_count != second->axis_count) return "it has another number of axes";
  const struct histogram *sides[] = {first, second};
  size_t *places[2][MOST_AXES] = {0};
  bool fits = true;
  for (size_t i = 0; fits && i < first->axis_count; i++) {
    const struct axis *axes[] = {&first->axes[i], &second->axes[i]};
    for (int side = 0; side < 2; side++)
      places[side][i] = memory_zeroed((axes[side]->spans.count + 1) * sizeof(size_t));
    for (int side = 0; side < 2; side++)
      fits &= join(axes, &aligned[side].axes[i], (size_t *[]){places[0][i], places[1][i]});
  }
  for (int side = 0; fits && side < 2; side++) {
    aligned[side].content = first->content;
    aligned[side].has_variances = sides[side]->has_variances;
    aligned[side].axis_count = first->axis_count;
    fits = histogram_make_bins(&aligned[side]);
    if (fits) copy_bins(sides[side], &aligned[side], places[side]);
  }
  for (size_t i = 0; i < MOST_AXES; i++) {
    free(places[0][i]);
    free(places[1][i]);
  }
  return fits ? NULL : "its binning differs";
}
