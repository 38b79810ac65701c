// Compares as text what a file holds besides histograms, so that nothing passes for not being understood.
#pragma once

#include "tools/validate/histograms/contrast.h"

// Adds a CONTENT_TEXT histogram without passages. It lasts until the next histogram is added.
struct histogram *passages_begin(struct histograms *histograms, const char *name);

// Takes over `place`. `mark` is the decimal mark by which the text may be a number, or 0.
struct passage *passages_add(struct histogram *histogram, char *place, const char *text, char mark);

// For passages that have places of their own, and may come in any order.
void passages_sort(struct histogram *histogram);

// Sets the match's likeness, distance and reason.
void passages_compare(struct match *match, const struct criteria *criteria);
