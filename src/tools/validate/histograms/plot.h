// What a page needs to draw two histograms over each other.
#pragma once

#include "tools/validate/histograms/comparison.h"

#include <jansson.h>

// Fine bins are merged, and axes past the second are summed over. `*points` grows by the number of bins
// drawn. Null if the two do not fit together.
json_t *plot_json(const struct match *match, size_t *points);
