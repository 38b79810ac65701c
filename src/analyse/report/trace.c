#include "analyse/report/trace.h"

#include "analyse/check/checks.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/names.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN_RANGES = 10000 };
#define DAY (UINT64_C(86400) * 1000 * 1000 * 1000)

enum lane_kind { LANE_THREAD, LANE_STREAM, LANE_DOMAIN, LANE_FINDINGS };
struct lane {
  uint64_t process, kind, number, domain;
};

struct open_range {
  const struct process_history *process;
  struct timing begin;
  const char *name; // quoted
};

struct trace {
  FILE *out;
  struct watcher watcher;
  uint64_t origin, events;
  struct table lanes, quoted;
  LIST(struct open_range) open;
};

// Takes over `text`.
static char *quote(char *text) {
  json_t *value = taken_string(text);
  char *quoted = json_dumps(value, JSON_ENCODE_ANY);
  if (!quoted) memory_exhausted();
  json_decref(value);
  return quoted;
}

// The model keeps each name at one address.
static const char *quoted_name(struct trace *trace, enum timing_kind kind, const char *name) {
  void **slot = table_slot(&trace->quoted, (uint64_t[]){(uintptr_t)name, kind}, 2 * sizeof(uint64_t));
  if (!*slot)
    *slot = quote(kind == TIMING_KERNEL ? names_readable(name)
                  : kind == TIMING_CALL ? check_unversioned(text_copy(name))
                                        : text_copy(name));
  return *slot;
}

static void put_microseconds(struct trace *trace, const char *field, uint64_t time) {
  fprintf(trace->out, ",\"%s\":%llu.%03u", field, (unsigned long long)(time / 1000), (unsigned)(time % 1000));
}

// The caller closes the brace.
static void begin_event(struct trace *trace, char phase, const char *quoted, uint64_t process, size_t lane,
                        uint64_t time) {
  if (!trace->origin && time) trace->origin = time > DAY ? time - DAY : 1;
  fprintf(trace->out, "%s\n{\"ph\":\"%c\",\"name\":%s,\"pid\":%llu,\"tid\":%zu", trace->events++ ? "," : "",
          phase, quoted, (unsigned long long)process, lane);
  if (phase != 'M') put_microseconds(trace, "ts", time > trace->origin ? time - trace->origin : 0);
}

// Takes over `name`.
static void put_name(struct trace *trace, const char *of, uint64_t process, size_t lane, char *name) {
  char *quoted = quote(name);
  begin_event(trace, 'M', of, process, lane, 0);
  fprintf(trace->out, ",\"args\":{\"name\":%s}}", quoted);
  free(quoted);
}

// Perfetto takes a thread that has a process's number for its main one, so lanes keep clear of those.
static size_t number_of_lane(struct trace *trace, struct lane lane) {
  size_t known = trace->lanes.count, number = RANK_LIMIT + table_number(&trace->lanes, &lane, sizeof lane);
  if (trace->lanes.count == known) return number;
  unsigned low = (unsigned)lane.number, high = (unsigned)(lane.number >> LANE_DEVICE_SHIFT);
  put_name(trace, "\"thread_name\"", lane.process, number,
           lane.kind == LANE_STREAM ? text_format("GPU %u, stream %u", high, low)
           : lane.kind == LANE_FINDINGS
               ? text_copy("findings")
               : text_format("thread %u%s", low, lane.kind == LANE_DOMAIN ? ", NVTX domain" : ""));
  return number;
}

static void put_slice(struct trace *trace, struct lane lane, const char *category, const char *quoted,
                      const struct timing *timing) {
  begin_event(trace, 'X', quoted, lane.process, number_of_lane(trace, lane), timing->start);
  put_microseconds(trace, "dur", timing->end > timing->start ? timing->end - timing->start : 0);
  fprintf(trace->out, ",\"cat\":\"%s\"", category);
  if (timing->bytes) fprintf(trace->out, ",\"args\":{\"bytes\":%llu}", (unsigned long long)timing->bytes);
  fputc('}', trace->out);
}

// Ranges that are started, not pushed, need not nest.
static void put_range(struct trace *trace, const struct open_range *range, uint64_t end) {
  const struct timing *begin = &range->begin;
  struct lane lane = {range->process->number, LANE_THREAD, begin->lane, 0};
  if (begin->flags & TIMING_PUSHED) {
    if (begin->bytes) lane.kind = LANE_DOMAIN, lane.domain = begin->bytes;
    put_slice(trace, lane, "nvtx", range->name, &(struct timing){.start = begin->start, .end = end});
    return;
  }
  for (const char *phase = "be"; *phase; phase++) {
    begin_event(trace, *phase, range->name, lane.process, number_of_lane(trace, lane),
                *phase == 'b' ? begin->start : end);
    fprintf(trace->out, ",\"cat\":\"nvtx\",\"id2\":{\"local\":\"%llx\"}}", (unsigned long long)begin->bytes);
  }
}

static void end_range(struct trace *trace, const struct process_history *process, const struct timing *end) {
  for (size_t i = trace->open.count; i--;) {
    struct open_range *range = &trace->open.items[i];
    if (range->process != process || range->begin.bytes != end->bytes || range->begin.flags != end->flags ||
        ((end->flags & TIMING_PUSHED) && range->begin.lane != end->lane))
      continue;
    put_range(trace, range, end->end);
    memmove(range, range + 1, (--trace->open.count - i) * sizeof *range);
    return;
  }
}

// The older half end where their process's recording has got to.
static void give_up_on_ranges(struct trace *trace, size_t count) {
  for (size_t i = 0; i < count; i++)
    put_range(trace, &trace->open.items[i], trace->open.items[i].process->last_time);
  trace->open.count -= count;
  if (trace->open.count)
    memmove(trace->open.items, trace->open.items + count, trace->open.count * sizeof *trace->open.items);
}

static void on_timing(void *context, const struct process_history *process, const struct timing *timing,
                      const char *name) {
  static const char *const categories[] = {"call", "kernel", "copy", "fill"};
  struct trace *trace = context;
  const char *quoted = quoted_name(trace, (enum timing_kind)timing->kind, name);
  struct lane lane = {process->number, LANE_THREAD, timing->lane, 0};
  if (timing->kind == TIMING_RANGE_BEGIN) {
    if (trace->open.count == MOST_OPEN_RANGES) give_up_on_ranges(trace, MOST_OPEN_RANGES / 2);
    *LIST_ADD(trace->open) = (struct open_range){process, *timing, quoted};
  } else if (timing->kind == TIMING_RANGE_END) {
    end_range(trace, process, timing);
  } else if (timing->kind == TIMING_MARK) {
    begin_event(trace, 'i', quoted, lane.process, number_of_lane(trace, lane), timing->start);
    fputs(",\"cat\":\"nvtx\",\"s\":\"t\"}", trace->out);
  } else {
    if (timing->kind != TIMING_CALL) lane.kind = LANE_STREAM;
    put_slice(trace, lane, categories[timing->kind], quoted, timing);
  }
}

static void on_memory(void *context, const struct process_history *process, const struct memory_use *use) {
  struct trace *trace = context;
  uint64_t cached = 0;
  for (unsigned pool = 0; pool < POOL_COUNT; pool++) cached += memory_cached(use, pool);
  begin_event(trace, 'C', "\"device memory\"", process->number, 0, process->last_time);
  fprintf(trace->out, ",\"args\":{\"in use\":%llu,\"cached by pools\":%llu}}",
          (unsigned long long)(memory_total(use) - cached), (unsigned long long)cached);
}

struct trace *trace_begin(FILE *out, uint64_t origin) {
  struct trace *trace = NEW(struct trace);
  *trace = (struct trace){out, {on_timing, on_memory, trace}, .origin = origin};
  fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
  return trace;
}

const struct watcher *trace_watcher(const struct trace *trace) { return &trace->watcher; }

static void put_finding(struct trace *trace, const struct report *report, const struct finding *finding) {
  const struct process_history *process = finding->process;
  char *title = quote(wording_title(report, finding)), *text = quote(report_finding_text(report, finding));
  begin_event(trace, 'i', title, process->number,
              number_of_lane(trace, (struct lane){process->number, .kind = LANE_FINDINGS}),
              finding->fact->time ? finding->fact->time : process->last_time);
  fprintf(trace->out, ",\"cat\":\"finding\",\"s\":\"t\",\"args\":{\"finding\":%s}}", text);
  free(text);
  free(title);
}

static void put_report(struct trace *trace, const struct report *report) {
  LIST_EACH (finding, report->findings->all)
    if ((*finding)->process && (*finding)->process->last_time && wording_is_listed(report, *finding))
      put_finding(trace, report, *finding);
  LIST_EACH (process, report->findings->history->processes) {
    if (!(*process)->last_time) continue;
    char *name = wording_process(*process);
    char *command = wording_command(report, *process);
    text_append(&name, ": %s", command);
    free(command);
    put_name(trace, "\"process_name\"", (*process)->number, 0, name);
  }
}

void trace_end(struct trace *trace, const struct report *report) {
  give_up_on_ranges(trace, trace->open.count);
  if (report) put_report(trace, report);
  fputs("\n]}\n", trace->out);
  table_free(&trace->lanes, NULL);
  table_free(&trace->quoted, free);
  free(trace->open.items);
  free(trace);
}
