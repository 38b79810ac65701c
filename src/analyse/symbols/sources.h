// Lines of the user's source: as a recording has them, and otherwise from the files.
#pragma once

#include "base/table.h"

#include <stdint.h>

enum { EXCERPT_MARGIN = 3 }; // lines before and after

// It starts zeroed.
struct sources {
  struct table files;
  struct table names; // of variables that were read in the lines, for table_text
};

// Adds a line from a recording. That file is then never read from disk, because it may have changed since.
// If a line is added twice, the first text is kept.
void sources_keep(struct sources *sources, const char *path, uint64_t line, const char *text);

// NULL if it is not known. A long line is cut. It is good until sources_free.
const char *sources_line(struct sources *sources, const char *path, uint64_t line);

void sources_free(struct sources *sources);
