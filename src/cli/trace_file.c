#include "cli/trace_file.h"

void trace_file_begin(struct trace_file *trace, const struct outputs *outputs, uint64_t origin,
                      struct history *history) {
  if (!outputs->options->files[FILE_TRACE]) return;
  *trace = (struct trace_file){.outputs = outputs, .file = outputs_begin(outputs, FILE_TRACE)};
  if (!trace->file.out) return;
  trace->trace = trace_begin(trace->file.out, origin);
  history->watcher = trace_watcher(trace->trace);
}

// Why the trace has no calls and kernels, or NULL if it has them.
static const char *what_is_missing(const struct history *history) {
  bool is_profiled = false;
  LIST_EACH (process, history->processes) {
    if ((*process)->is_summary) return "a recording outgrew --max-size, and holds only a summary";
    is_profiled |= (*process)->is_profiled;
  }
  LIST_EACH (process, history->processes)
    if ((*process)->events && !is_profiled) return "the recording was made without --profile";
  return NULL;
}

bool trace_file_end(struct trace_file *trace, const struct report *report, struct error *error) {
  struct trace_file ended = *trace;
  *trace = (struct trace_file){0};
  if (ended.trace) trace_end(ended.trace, report);
  if (!ended.outputs || !report) {
    whole_file_abandon(&ended.file);
    return true;
  }
  if (!outputs_commit(ended.outputs, FILE_TRACE, &ended.file, error)) return false;
  const char *missing = what_is_missing(report->findings->history);
  if (missing)
    return error_set(error, "the trace in %s lacks calls and kernels: %s", ended.file.path, missing);
  return true;
}
