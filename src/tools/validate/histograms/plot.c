#include "tools/validate/histograms/plot.h"

#include "base/json/values.h"
#include "tools/validate/histograms/align.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_IN_1D = 400, MOST_IN_2D = 50 };

// The spans from `first` to `end` are drawn, `merged` at a time. Under- and overflow are not.
struct view {
  size_t first, end, merged, count;
};

// Chooses how to draw an axis in at most `most` bins.
static struct view view_of(const struct axis *axis, size_t most) {
  struct view view = {.end = axis->spans.count, .merged = 1};
  while (view.first < view.end && isinf(axis->spans.items[view.first].low)) view.first++;
  while (view.first < view.end && isinf(axis->spans.items[view.end - 1].high)) view.end--;
  if (view.end - view.first > most) view.merged = (view.end - view.first + most - 1) / most;
  view.count = (view.end - view.first + view.merged - 1) / view.merged;
  return view;
}

// How far a bin is drawn beyond its edges. One that has only a centre reaches halfway to its nearest
// neighbour.
static double half_width(const struct axis *axis, struct view view, size_t index) {
  const struct span *span = &axis->spans.items[index];
  if (span->low != span->high) return 0;
  double gap = INFINITY;
  if (index > view.first) gap = span->low - span[-1].low;
  if (index + 1 < view.end) gap = fmin(gap, span[1].low - span->low);
  if (!isfinite(gap)) return 0.5;
  return gap / 2;
}

// The edges of the bins that are drawn, and for categories their labels.
static json_t *axis_json(const struct axis *axis, struct view view) {
  json_t *lows = json_array();
  json_t *highs = json_array();
  json_t *labels = json_array();
  for (size_t first = view.first; first < view.end; first += view.merged) {
    size_t last = first + view.merged - 1;
    if (last >= view.end) last = view.end - 1;
    const struct span *spans = axis->spans.items;
    if (spans->label) {
      // Each category is one unit wide.
      json_array_append_new(labels, string(spans[first].label));
      json_array_append_new(lows, real((double)first));
      json_array_append_new(highs, real((double)last + 1));
    } else {
      json_array_append_new(lows, real(spans[first].low - half_width(axis, view, first)));
      json_array_append_new(highs, real(spans[last].high + half_width(axis, view, last)));
    }
  }
  return json_pack("{so so so so so}", "title", string(axis->title), "lows", lows, "highs", highs, "labels",
                   labels, "merged", number(view.merged));
}

// Adds a bin to the sum that is drawn for it. Means are summed with their entries as weights. A whole number
// without a stated variance is taken for a Poisson count.
static void merge(const struct histogram *histogram, struct bin *sum, struct bin bin) {
  double weight = 1;
  if (histogram->content == CONTENT_MEANS) weight = bin.entries;
  if (weight == 0) return;
  double variance = 0;
  if (histogram->has_variances)
    variance = bin.variance;
  else if (bin.value == floor(bin.value))
    variance = fabs(bin.value);
  sum->value += bin.value * weight;
  sum->variance += variance * weight * weight;
  sum->entries += bin.entries;
}

static double error_of(enum content content, struct bin sum, double height) {
  if (content == CONTENT_EFFICIENCY) return sqrt(height * (1 - height) / sum.entries);
  if (content == CONTENT_MEANS) return sqrt(sum.variance) / sum.entries;
  return sqrt(sum.variance);
}

// The heights of one histogram's drawn bins, their errors in 1D, and how much lies outside them.
static json_t *side_json(const struct histogram *histogram, const struct view views[2], size_t axes) {
  size_t count = views[0].count * views[1].count;
  struct bin *sums = memory_zeroed((count + 1) * sizeof *sums);
  struct bin outside = {0};
  for (size_t i = 0; i < histogram->bin_count; i++) {
    size_t positions[MOST_AXES] = {0};
    size_t target = 0;
    histogram_locate(histogram, i, positions);
    bool is_drawn = true;
    for (size_t axis = 0; axis < axes; axis++) {
      is_drawn &= positions[axis] >= views[axis].first && positions[axis] < views[axis].end;
      target = target * views[axis].count + (positions[axis] - views[axis].first) / views[axis].merged;
    }
    merge(histogram, is_drawn ? &sums[target] : &outside, histogram->bins[i]);
  }
  json_t *heights = json_array();
  json_t *errors = json_array();
  for (struct bin *sum = sums; sum < sums + count; sum++) {
    if (histogram->content == CONTENT_MEANS) sum->value /= sum->entries;
    double height = histogram_height(histogram->content, *sum);
    json_array_append_new(heights, real(height));
    if (axes == 1) json_array_append_new(errors, real(error_of(histogram->content, *sum, height)));
  }
  free(sums);
  return json_pack("{so so so}", "heights", heights, "errors", errors, "outside",
                   real(histogram->content == CONTENT_COUNTS ? outside.value : outside.entries));
}

// Adds the bins that only `other` has to both of an aligned pair, if it fits them.
static void widen(struct histogram pair[2], const struct histogram *other) {
  struct histogram first[2] = {0};
  struct histogram second[2] = {0};
  bool fits = !align(other, &pair[0], first) && !align(other, &pair[1], second);
  histogram_free(&first[0]);
  histogram_free(&second[0]);
  if (!fits) {
    histogram_free(&first[1]);
    histogram_free(&second[1]);
    return;
  }
  histogram_free(&pair[0]);
  histogram_free(&pair[1]);
  pair[0] = first[1];
  pair[1] = second[1];
}

// Another build's histogram on the bins of `model`, or null if it is absent or does not fit them.
static json_t *other_json(const struct histogram *model, const struct histogram *other,
                          const struct view views[2], size_t axes) {
  if (!other) return json_null();
  struct histogram aligned[2] = {0};
  json_t *side = json_null();
  if (!align(model, other, aligned) && aligned[1].bin_count == model->bin_count)
    side = side_json(&aligned[1], views, axes);
  histogram_free(&aligned[0]);
  histogram_free(&aligned[1]);
  return side;
}

// The plot of two aligned histograms, and then the others. A 1D plot counts as having a second axis with one
// bin.
static json_t *pair_json(const struct histogram pair[2], const struct match *match,
                         const other_histograms *others, size_t *points) {
  static const char *const contents[] = {
      [CONTENT_COUNTS] = "counts", [CONTENT_EFFICIENCY] = "efficiency", [CONTENT_MEANS] = "means"};
  size_t axes = pair->axis_count > 1 ? 2 : 1;
  struct view views[2] = {{0}, {.merged = 1, .count = 1}};
  if (axes == 1) {
    views[0] = view_of(&pair->axes[0], MOST_IN_1D);
  } else {
    views[0] = view_of(&pair->axes[0], MOST_IN_2D);
    views[1] = view_of(&pair->axes[1], MOST_IN_2D);
  }
  if (!views[0].count || !views[1].count) return json_null();
  *points += views[0].count * views[1].count;
  json_t *list = json_array();
  for (size_t i = 0; i < axes; i++) json_array_append_new(list, axis_json(&pair->axes[i], views[i]));
  json_t *sides = json_pack("[oo]", match->first ? side_json(&pair[0], views, axes) : json_null(),
                            match->second ? side_json(&pair[1], views, axes) : json_null());
  LIST_EACH (other, *others) json_array_append_new(sides, other_json(pair, *other, views, axes));
  return json_pack("{ss so so so}", "content", contents[pair->content], "axes", list, "summed_axes",
                   number(pair->axis_count - axes), "sides", sides);
}

json_t *plot_json(const struct match *match, const other_histograms *others, size_t *points) {
  const struct histogram *either = match->first ? match->first : match->second;
  if (!either || either->content == CONTENT_TEXT) return json_null();
  struct histogram pair[2] = {0};
  // A histogram that only one side has is aligned with itself.
  const struct histogram *other = match->second ? match->second : match->first;
  const char *misfit = align(either, other, pair);
  json_t *plot = json_null();
  if (!misfit) {
    LIST_EACH (further, *others)
      if (*further) widen(pair, *further);
    plot = pair_json(pair, match, others, points);
  }
  histogram_free(&pair[0]);
  histogram_free(&pair[1]);
  return plot;
}
