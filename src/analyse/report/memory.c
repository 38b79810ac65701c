#include "analyse/report/memory.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/location_json.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_PROCESSES = 4, MOST_LINES_IN_A_PROFILE = 8, MOST_LINES_IN_JSON = 100 };

const struct process_history *memory_highest(const struct history *history) {
  if (!history->with_breakdown.count) return NULL;
  const struct process_history *process = history->with_breakdown.items[0];
  return memory_total(&process->peak) ? process : NULL;
}

static int largest_first(const void *left, const void *right) {
  const struct holding_line *a = left;
  const struct holding_line *b = right;
  if (a->bytes != b->bytes) return order_descending(a->bytes, b->bytes);
  return order_ascending((uintptr_t)a->site, (uintptr_t)b->site);
}

holding_lines memory_at_peak(const struct findings *findings, const struct process_history *process) {
  holding_lines lines = {0};
  struct table numbers = {0};
  LIST_EACH (holder, process->breakdown->holders) {
    if (!holder->at_peak) continue;
    const struct site *site = sites_of(&findings->sites, holder->stack);
    struct line_key line = site_line_key(site);
    size_t index = table_number(&numbers, &line, sizeof line);
    if (index >= lines.count) LIST_ADD(lines)->site = site;
    lines.items[index].bytes += holder->at_peak;
  }
  table_free(&numbers, NULL);
  LIST_SORT(lines, largest_first);
  return lines;
}

// "2.1 GB: 1.5 GB in use in PyTorch's pool, 0.5 GB cached by it, 120 MB outside pools"
static char *sentence(const struct memory_use *use, unsigned pools) {
  char *text = text_format("%s: ", text_bytes(memory_total(use)).text);
  for (unsigned pool = 0; pool < POOL_COUNT; pool++)
    if (pools >> pool & 1)
      text_append(&text, "%s in use in %s, %s cached by it, ", text_bytes(use->in_use[pool]).text,
                  pool_name(pool), text_bytes(memory_cached(use, pool)).text);
  text_append(&text, "%s outside pools", text_bytes(use->outside).text);
  return text;
}

// The process is named only if several held memory.
static void put_heading(struct printer *printer, const struct process_history *process, const char *when) {
  if (printer->report->findings->history->with_breakdown.count <= 1) {
    put(printer, DIM, "memory %s: ", when);
    return;
  }
  char *name = wording_process(process);
  put(printer, DIM, "memory of %s %s: ", name, when);
  free(name);
}

// Prints the lines that held the most at the peak: just the first, unless a profile was asked for.
static void put_holders(struct printer *printer, const struct process_history *process) {
  holding_lines lines = memory_at_peak(printer->report->findings, process);
  size_t most = printer->report->shows_profile ? MOST_LINES_IN_A_PROFILE : 1;
  for (size_t i = 0; i < lines.count && i < most; i++) {
    put(printer, NULL, "  %s held by ", text_bytes(lines.items[i].bytes).text);
    char *holder = wording_holder(printer->report, lines.items[i].site);
    if (i + 1 == most && lines.count > most)
      text_append(&holder, ", and less by %s", text_count(lines.count - most, "other line").text);
    put_line(printer, NULL, "", holder);
  }
  free(lines.items);
}

// For a process with pools that was cut short, its last state is printed too: it may have run out of memory.
static void put_process(struct printer *printer, const struct process_history *process, bool is_highest) {
  put_heading(printer, process, "at its peak");
  if (process->pools)
    put_line(printer, NULL, "", sentence(&process->peak, process->pools));
  else
    put_line(printer, NULL, "", text_copy(text_bytes(memory_total(&process->peak)).text));
  if (is_highest) put_holders(printer, process);
  if (!process->pools || history_ended_normally(process)) return;
  put_heading(printer, process, "where the recording stops");
  put_line(printer, NULL, "", sentence(&process->last, process->pools));
}

void memory_put(struct printer *printer) {
  const struct history *history = printer->report->findings->history;
  const struct process_history *highest = memory_highest(history);
  size_t shown = 0;
  if (highest) {
    put_process(printer, highest, true);
    shown++;
  }
  LIST_EACH (process, history->processes) {
    if (shown == MOST_PROCESSES) break;
    if (*process == highest || !(*process)->pools) continue;
    put_process(printer, *process, false);
    shown++;
  }
}

json_t *memory_peak_json(const struct report *report) {
  const struct process_history *process = memory_highest(report->findings->history);
  if (!process) return json_pack("{si sn s[]}", "bytes", 0, "pid", "holders");
  holding_lines lines = memory_at_peak(report->findings, process);
  json_t *holders = json_array();
  for (size_t i = 0; i < lines.count && i < MOST_LINES_IN_JSON; i++) {
    json_t *location = location_json(report, site_location(lines.items[i].site));
    json_array_append_new(holders,
                          json_pack("{so so}", "bytes", number(lines.items[i].bytes), "location", location));
  }
  free(lines.items);
  json_t *peak = json_object();
  set_field(peak, "bytes", number(memory_total(&process->peak)));
  set_field(peak, "pid", number(process->pid));
  set_field(peak, "holders", holders);
  return peak;
}

static json_t *use_json(const struct memory_use *use, unsigned pools) {
  json_t *list = json_array();
  for (unsigned pool = 0; pool < POOL_COUNT; pool++) {
    if (!(pools >> pool & 1)) continue;
    json_t *entry = json_object();
    set_field(entry, "name", string(pool_name(pool)));
    set_field(entry, "in_use", number(use->in_use[pool]));
    set_field(entry, "cached", number(memory_cached(use, pool)));
    json_array_append_new(list, entry);
  }
  json_t *object = json_object();
  set_field(object, "total", number(memory_total(use)));
  set_field(object, "outside", number(use->outside));
  set_field(object, "pools", list);
  return object;
}

json_t *memory_pools_json(const struct process_history *process) {
  if (!process->pools) return json_null();
  return json_pack("{so so}", "peak", use_json(&process->peak, process->pools), "last",
                   use_json(&process->last, process->pools));
}
