// The file of --trace, which is written while a history is made.
#pragma once

#include "analyse/report/trace.h"
#include "cli/outputs.h"

// It starts zeroed, and stays so if no trace is wanted.
struct trace_file {
  const struct outputs *outputs;
  struct whole_file file;
  struct trace *trace;
};

void trace_file_begin(struct trace_file *trace, const struct outputs *outputs, uint64_t origin,
                      struct history *history);
// `report` is NULL if there is none, and then no file is written.
bool trace_file_end(struct trace_file *trace, const struct report *report, struct error *error);
