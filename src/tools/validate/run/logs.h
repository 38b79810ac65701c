// Reads the logs of cells and builds, which may be huge and need not be text.
#pragma once

#include "tools/validate/run/privacy.h"

#include <stdbool.h>
#include <stddef.h>

long log_size(const char *path);

// Its last lines, without what is private. Released with free().
char *log_tail(const char *path, const struct privacy *privacy);

// The lines from the byte `from` on that match an extended regular expression, and the numbers in the first
// group of it that took part.
struct log_matches {
  size_t count;
  double sum, last; // the last is NaN if it is no number
  bool has_unread;  // a line matches, but has no number there, and is not counted
};
struct log_matches log_search(const char *path, long from, const char *pattern);
