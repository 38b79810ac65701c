// Compares as text what a file holds besides histograms, so that nothing passes for not being understood.
#pragma once

#include "tools/validate/histograms/comparison.h"

// Adds a CONTENT_TEXT histogram that has no values yet. The pointer is valid until the next histogram is
// added.
struct histogram *text_values_begin(struct histograms *histograms, const char *name);

// Adds a value, and takes over `where`. `decimal_mark` is the decimal mark by which the text may be a number,
// or 0.
struct text_value *text_values_add(struct histogram *histogram, char *where, const char *text,
                                   char decimal_mark);

// Sorts the values by `where`, so that the order in which they were written does not matter.
void text_values_sort(struct histogram *histogram);

// Sets the match's agreement, distance and reason.
void text_values_compare(struct match *match, const struct criteria *criteria);
