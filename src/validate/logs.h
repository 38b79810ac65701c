// Reads the logs of cells and builds, which may be huge and need not be text.
#pragma once

#include <stdbool.h>
#include <stddef.h>

long log_size(const char *path);

// Its last lines, to be released with free().
char *log_tail(const char *path);

// The lines from the byte `from` on that match an extended regular expression, and the numbers in the first
// group of it that took part.
struct log_matches {
  size_t count;
  double sum, last;
};
struct log_matches log_search(const char *path, long from, const char *pattern);
