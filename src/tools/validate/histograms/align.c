#include "tools/validate/histograms/align.h"

#include "base/invariant.h"
#include "base/table.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Whether two edges of a bin of this width are the same. They may have passed through a float, or through six
// printed digits.
static bool is_same_edge(double a, double b, double width) {
  double size = fmax(fabs(a), fabs(b));
  double slack = size * 1e-6;
  if (isfinite(width) && width > 0) slack = width * 1e-3;
  return a == b || (isfinite(size) && fabs(a - b) <= slack);
}

// The width of a bin. Where only centres are known, it is the distance to the nearer neighbour.
static double width_of(const struct axis *axis, const struct span *span) {
  if (span->high > span->low) return span->high - span->low;
  double width = INFINITY;
  if (span > axis->spans.items) width = span->low - span[-1].high;
  if (span + 1 < axis->spans.items + axis->spans.count) width = fmin(width, span[1].low - span->high);
  return width;
}

static bool is_same_span(const struct span *a, const struct span *b, double width) {
  return is_same_edge(a->low, b->low, width) && is_same_edge(a->high, b->high, width);
}

static bool is_below(const struct span *a, const struct span *b) {
  return a->high <= b->low || is_same_edge(a->high, b->low, a->high - a->low);
}

static const struct span *span_at(const struct axis *axis, size_t index) {
  if (index >= axis->spans.count) return NULL;
  return &axis->spans.items[index];
}

// Merges two sorted axes. False if a bin of one partly overlaps a bin of the other.
static bool join_numbers(const struct axis *const axes[2], struct axis *joined, size_t *const moves[2]) {
  size_t i = 0;
  size_t j = 0;
  while (i < axes[0]->spans.count || j < axes[1]->spans.count) {
    const struct span *a = span_at(axes[0], i);
    const struct span *b = span_at(axes[1], j);
    bool is_same = a && b && is_same_span(a, b, fmin(width_of(axes[0], a), width_of(axes[1], b)));
    bool takes_a = a && (!b || is_same || is_below(a, b));
    bool takes_b = b && (!a || is_same || (!takes_a && is_below(b, a)));
    if (!takes_a && !takes_b) return false;
    if (takes_a) moves[0][i++] = joined->spans.count;
    if (takes_b) moves[1][j++] = joined->spans.count;
    *LIST_ADD(joined->spans) = takes_a ? *a : *b;
  }
  return true;
}

static void join_labels(const struct axis *const axes[2], struct axis *joined, size_t *const moves[2]) {
  struct table labels = {0};
  for (int side = 0; side < 2; side++) {
    for (size_t i = 0; i < axes[side]->spans.count; i++) {
      const char *label = axes[side]->spans.items[i].label;
      size_t position = table_number(&labels, label, strlen(label));
      moves[side][i] = position;
      if (position == joined->spans.count) LIST_ADD(joined->spans)->label = text_copy(label);
    }
  }
  table_free(&labels, NULL);
}

static bool has_labels(const struct axis *axis) { return axis->spans.count && axis->spans.items->label; }

// Makes an axis that has the bins of both. `moves[side][i]` gets the position in it of that side's bin i.
// False if the two do not fit together.
static bool join(const struct axis *const axes[2], struct axis *joined, size_t *const moves[2]) {
  joined->title = text_copy(axes[1]->title ? axes[1]->title : axes[0]->title);
  if (axes[0]->spans.count && axes[1]->spans.count && has_labels(axes[0]) != has_labels(axes[1]))
    return false;
  if (!has_labels(axes[0]) && !has_labels(axes[1])) return join_numbers(axes, joined, moves);
  join_labels(axes, joined, moves);
  return true;
}

// Copies each bin to its position on the joined axes.
static void copy_bins(const struct histogram *from, struct histogram *to, size_t *const moves[MOST_AXES]) {
  for (size_t bin = 0; bin < from->bin_count; bin++) {
    size_t positions[MOST_AXES] = {0};
    size_t target = 0;
    histogram_locate(from, bin, positions);
    for (size_t i = 0; i < from->axis_count; i++)
      target = target * to->axes[i].spans.count + moves[i][positions[i]];
    ASSERT(target < to->bin_count);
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
  size_t *moves[2][MOST_AXES] = {0};
  bool fits = true;
  for (size_t i = 0; fits && i < first->axis_count; i++) {
    const struct axis *axes[] = {&first->axes[i], &second->axes[i]};
    for (int side = 0; side < 2; side++)
      moves[side][i] = memory_zeroed((axes[side]->spans.count + 1) * sizeof(size_t));
    for (int side = 0; side < 2; side++)
      fits &= join(axes, &aligned[side].axes[i], (size_t *[]){moves[0][i], moves[1][i]});
  }
  for (int side = 0; fits && side < 2; side++) {
    aligned[side].content = first->content;
    aligned[side].has_variances = sides[side]->has_variances;
    aligned[side].axis_count = first->axis_count;
    fits = histogram_make_bins(&aligned[side]);
    if (fits) copy_bins(sides[side], &aligned[side], moves[side]);
  }
  for (size_t i = 0; i < MOST_AXES; i++) {
    free(moves[0][i]);
    free(moves[1][i]);
  }
  return fits ? NULL : "its binning differs";
}
