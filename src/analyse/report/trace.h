// A timeline in the Trace Event format, which Perfetto opens. It is written while the processes are replayed,
// so its size costs no memory.
#pragma once

#include "analyse/report/reports.h"

struct trace;

// Times count from `origin`, as timing_now gives it; with 0, from a day before the first. `out` stays the
// caller's.
struct trace *trace_begin(FILE *out, uint64_t origin);
const struct watcher *trace_watcher(const struct trace *trace);

// Adds the findings, and releases the trace. `report` is NULL if there is none.
void trace_end(struct trace *trace, const struct report *report);
