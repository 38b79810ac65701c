// Histograms as workflows write them, whatever the format.
#pragma once

#include "base/error.h"
#include "base/memory.h"

enum { MOST_AXES = 8, MOST_BINS = 20 * 1000 * 1000 };

// A bin's extent on one axis. Under- and overflow reach to infinity. Where only a centre is known, both ends
// are that.
struct span {
  double low, high;
  char *label; // of a category; else NULL
};

// Either all its spans have labels, or none has and they are in rising order.
struct axis {
  char *title; // may be NULL
  LIST(struct span) spans;
};

enum content {
  CONTENT_COUNTS,     // `value` is the sum of weights, and `variance` that of their squares
  CONTENT_EFFICIENCY, // `value` of `entries` passed
  CONTENT_MEANS,      // `value` is the mean of `entries`, and `variance` that of the mean
  CONTENT_TEXT,       // what was not understood as a histogram; it has text values, and no bins
};

// A cell, or a value in JSON, that is compared as text.
struct text_value {
  char *where; // the name of its bin, or its path in a JSON file; may be empty
  char *text;
  double number;
  bool is_number;
  bool is_sum; // of bins, which are compared themselves
};

struct bin {
  double value, variance, entries;
};

// It starts zeroed, and owns all that it points to.
struct histogram {
  char *file;
  char *name;      // within the file; empty for a file's only one
  char *full_name; // the name that it would have if its table had more columns; may be NULL
  char *heading;   // of its column, or empty for the main one; NULL unless it is from a table
  enum content content;
  bool has_variances; // as opposed to taking them from the counts
  struct axis axes[MOST_AXES];
  size_t axis_count, bin_count;
  struct bin *bins;       // the last axis runs fastest
  char *unit;             // that follows each value, as in "3ms"; may be NULL
  const char *not_finite; // "contents" or "uncertainties", if no bin has a finite number for them; else NULL

  LIST(struct text_value) text_values;
  bool is_optional;   // a title, a remark or the like, which is compared only if both sides have it
  bool is_other_file; // a file in a folder that is not read; its one text value is a digest
};

struct histograms {
  LIST(struct histogram) all;
};

// Makes empty bins for the axes. False if they would be more than MOST_BINS.
bool histogram_make_bins(struct histogram *histogram);

// Fills in the position on each axis of the bin that has this index in `bins`.
void histogram_locate(const struct histogram *histogram, size_t bin, size_t positions[MOST_AXES]);

// What is drawn of a bin: its count, efficiency or mean. NaN if it has none.
double histogram_height(enum content content, struct bin bin);

size_t histograms_count(const struct histograms *histograms); // not counting text

// Both are released with free().
char *histogram_title(const struct histogram *histogram); // "hits.root: pixels/x"
char *histogram_bin_name(const struct histogram *histogram, size_t bin);

void histogram_free(struct histogram *histogram);
void histograms_free(struct histograms *histograms);
