// What a page needs to draw the builds' histograms over each other.
#pragma once

#include "tools/validate/histograms/comparison.h"

#include <jansson.h>

// The same histogram in builds other than the two that are compared. An entry is NULL if its build lacks it.
typedef LIST(const struct histogram *) other_histograms;

// Fine bins are merged, and axes past the second are summed over. `*points` grows by the number of bins
// drawn. Null if the match's two sides do not fit together. One of `others` that does not fit is left out.
json_t *plot_json(const struct match *match, const other_histograms *others, size_t *points);
