// The file of --trace, which is written while a history is made.
#pragma once

#include "report/trace.h"

// It starts zeroed, and stays so if no trace is wanted.
struct trace_file {
  const char *path;
  FILE *out;
  int cause; // why it could not be opened
  struct trace *trace;
};

// `path` may be NULL.
void trace_file_begin(struct trace_file *file, const char *path, uint64_t origin, struct history *history);
// `report` is NULL if there is none.
bool trace_file_end(struct trace_file *file, const struct report *report, struct error *error);
