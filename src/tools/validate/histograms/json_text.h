// Keeps the parts of a JSON file that are no UHI histograms, to be compared as text.
#pragma once

#include "tools/validate/histograms/histogram.h"

#include <jansson.h>

void json_text_add(struct histograms *histograms, const char *name, json_t *value);

// "outer/inner", to be released with free().
char *json_text_path(const char *outer, const char *inner);
