#include "analyse/report/trace.h"

#include "analyse/check/checks.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/names.h"
#include "base/invariant.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN_RANGES = 10000 };
#define DAY (UINT64_C(86400) * 1000 * 1000 * 1000)

// A lane is one row of the timeline, which the format calls a thread. It is hashed as bytes, so all its
// fields have one size.
enum lane_kind { LANE_THREAD, LANE_STREAM, LANE_DOMAIN, LANE_FINDINGS };
struct lane {
  uint64_t process, kind, number, domain;
};

// An NVTX range that has begun and not yet ended.
struct open_range {
  const struct process_history *process;
  struct timing begin;
  const char *name; // quoted
};

struct trace {
  FILE *out;
  struct watcher watcher;
  uint64_t origin;     // the time that is written as 0
  uint64_t events;     // how many have been written
  struct table lanes;  // numbers each lane
  struct table quoted; // each name as a JSON string
  LIST(struct open_range) open;
};

// Returns the text as a JSON string. Takes over `text`.
static char *quote(char *text) {
  json_t *value = taken_string(text);
  char *quoted = json_dumps(value, JSON_ENCODE_ANY);
  if (!quoted) memory_exhausted();
  json_decref(value);
  return quoted;
}

static char *shown_name(enum timing_kind kind, const char *name) {
  if (kind == TIMING_KERNEL) return names_readable(name);
  if (kind == TIMING_CALL) return check_unversioned(text_copy(name));
  return text_copy(name);
}

// Each name is quoted only once. The model keeps equal names at one address, so that can be the key.
static const char *quoted_name(struct trace *trace, enum timing_kind kind, const char *name) {
  uint64_t key[] = {(uintptr_t)name, kind};
  void **slot = table_slot(&trace->quoted, key, sizeof key);
  if (!*slot) *slot = quote(shown_name(kind, name));
  return *slot;
}

// The clocks of a GPU and of the host may disagree a little, so a difference can come out negative.
static uint64_t time_between(uint64_t start, uint64_t end) { return end > start ? end - start : 0; }

static void put_microseconds(struct trace *trace, const char *field, uint64_t time) {
  fprintf(trace->out, ",\"%s\":%llu.%03u", field, (unsigned long long)(time / 1000), (unsigned)(time % 1000));
}

// Writes the fields that every event has; the caller adds its own and closes the brace. The format's phases
// are 'X' for a slice, 'b' and 'e' for the ends of a range that need not nest, 'i' for an instant, 'C' for a
// counter, and 'M' for a name.
static void begin_event(struct trace *trace, char phase, const char *quoted, uint64_t process, size_t lane,
                        uint64_t time) {
  if (!trace->origin && time) trace->origin = time > DAY ? time - DAY : 1;
  if (trace->events) fputc(',', trace->out);
  trace->events++;
  fprintf(trace->out, "\n{\"ph\":\"%c\",\"name\":%s,\"pid\":%llu,\"tid\":%zu", phase, quoted,
          (unsigned long long)process, lane);
  if (phase != 'M') put_microseconds(trace, "ts", time_between(trace->origin, time));
}

// Takes over `name`.
static void put_name(struct trace *trace, const char *of, uint64_t process, size_t lane, char *name) {
  char *quoted = quote(name);
  begin_event(trace, 'M', of, process, lane, 0);
  fprintf(trace->out, ",\"args\":{\"name\":%s}}", quoted);
  free(quoted);
}

static char *name_of_lane(struct lane lane) {
  unsigned number = (unsigned)lane.number;
  switch (lane.kind) {
  case LANE_STREAM:
    return text_format("GPU %u, stream %u", (unsigned)(lane.number >> LANE_DEVICE_SHIFT), number);
  case LANE_FINDINGS: return text_copy("findings");
  case LANE_DOMAIN: return text_format("thread %u, NVTX domain", number);
  default: return text_format("thread %u", number);
  }
}

// Returns the lane's number, and names the lane if it is new. Perfetto takes a thread that has a process's
// number for its main one, so the numbers start above those of processes.
static size_t number_of_lane(struct trace *trace, struct lane lane) {
  size_t known = trace->lanes.count;
  size_t number = RANK_LIMIT + table_number(&trace->lanes, &lane, sizeof lane);
  if (trace->lanes.count > known)
    put_name(trace, "\"thread_name\"", lane.process, number, name_of_lane(lane));
  return number;
}

static void put_slice(struct trace *trace, struct lane lane, const char *category, const char *quoted,
                      const struct timing *timing) {
  begin_event(trace, 'X', quoted, lane.process, number_of_lane(trace, lane), timing->start);
  put_microseconds(trace, "dur", time_between(timing->start, timing->end));
  fprintf(trace->out, ",\"cat\":\"%s\"", category);
  if (timing->bytes) fprintf(trace->out, ",\"args\":{\"bytes\":%llu}", (unsigned long long)timing->bytes);
  fputc('}', trace->out);
}

static void put_range_end(struct trace *trace, const struct open_range *range, struct lane lane, char phase,
                          uint64_t time) {
  begin_event(trace, phase, range->name, lane.process, number_of_lane(trace, lane), time);
  fprintf(trace->out, ",\"cat\":\"nvtx\",\"id2\":{\"local\":\"%llx\"}}",
          (unsigned long long)range->begin.range);
}

// A pushed range nests within its domain, so it is a slice in that domain's lane. A started one need not
// nest, so it is written as two ends with an identifier.
static void put_range(struct trace *trace, const struct open_range *range, uint64_t end) {
  const struct timing *begin = &range->begin;
  struct lane lane = {.process = range->process->number, .kind = LANE_THREAD, .number = begin->lane};
  if (begin->flags & TIMING_PUSHED) {
    if (begin->range) {
      lane.kind = LANE_DOMAIN;
      lane.domain = begin->range;
    }
    put_slice(trace, lane, "nvtx", range->name, &(struct timing){.start = begin->start, .end = end});
    return;
  }
  put_range_end(trace, range, lane, 'b', begin->start);
  put_range_end(trace, range, lane, 'e', end);
}

// A pushed range is ended by its own thread, and a started one by any thread.
static bool is_ended_by(const struct open_range *range, const struct process_history *process,
                        const struct timing *end) {
  if (range->process != process || range->begin.range != end->range || range->begin.flags != end->flags)
    return false;
  return !(end->flags & TIMING_PUSHED) || range->begin.lane == end->lane;
}

// Writes the newest open range that this ends, and takes it off the list.
static void end_range(struct trace *trace, const struct process_history *process, const struct timing *end) {
  for (size_t newer = 0; newer < trace->open.count; newer++) {
    struct open_range *range = &trace->open.items[trace->open.count - 1 - newer];
    if (!is_ended_by(range, process, end)) continue;
    put_range(trace, range, end->end);
    memmove(range, range + 1, newer * sizeof *range);
    trace->open.count--;
    return;
  }
}

// Ends the oldest open ranges at the time that their process's recording has reached.
static void give_up_on_ranges(struct trace *trace, size_t count) {
  ASSERT(count <= trace->open.count);
  for (size_t i = 0; i < count; i++)
    put_range(trace, &trace->open.items[i], trace->open.items[i].process->last_time);
  trace->open.count -= count;
  if (trace->open.count)
    memmove(trace->open.items, trace->open.items + count, trace->open.count * sizeof *trace->open.items);
}

// Writes a timing as the replay comes to it. A range has to wait for its end.
static void on_timing(void *context, const struct process_history *process, const struct timing *timing,
                      const char *name) {
  static const char *const categories[] = {
      [TIMING_CALL] = "call", [TIMING_KERNEL] = "kernel", [TIMING_COPY] = "copy", [TIMING_FILL] = "fill"};
  struct trace *trace = context;
  const char *quoted = quoted_name(trace, (enum timing_kind)timing->kind, name);
  struct lane lane = {.process = process->number, .kind = LANE_THREAD, .number = timing->lane};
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
  *trace = (struct trace){.out = out, .watcher = {on_timing, on_memory, trace}, .origin = origin};
  fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
  return trace;
}

const struct watcher *trace_watcher(const struct trace *trace) { return &trace->watcher; }

// Marks the time of a finding's first occurrence, or the end of its process if that is not known.
static void put_finding(struct trace *trace, const struct report *report, const struct finding *finding) {
  const struct process_history *process = finding->process;
  char *title = quote(wording_title(report, finding));
  char *text = quote(report_finding_text(report, finding));
  size_t lane = number_of_lane(trace, (struct lane){.process = process->number, .kind = LANE_FINDINGS});
  uint64_t time = finding->fact->time ? finding->fact->time : process->last_time;
  begin_event(trace, 'i', title, process->number, lane, time);
  fprintf(trace->out, ",\"cat\":\"finding\",\"s\":\"t\",\"args\":{\"finding\":%s}}", text);
  free(text);
  free(title);
}

// Adds what is known only after the replay: the findings, and the processes' names.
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
