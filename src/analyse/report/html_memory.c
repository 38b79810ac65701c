#include "analyse/report/html_data.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_SERIES = 7 };

// The memory that one of the user's lines held over time.
struct series {
  const struct site *site;
  uint64_t highest;
  uint64_t bytes[TIMELINE_COLUMNS];
};

static int highest_first(const void *left, const void *right) {
  const struct series *a = left;
  const struct series *b = right;
  if (a->highest != b->highest) return order_descending(a->highest, b->highest);
  return order_ascending((uintptr_t)a->site, (uintptr_t)b->site);
}

static json_t *numbers(const uint64_t *values, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, number(values[i]));
  return list;
}

// Returns the series of the lines that held the most.
static json_t *series_of(const struct report *report, const struct timeline *timeline) {
  LIST(struct series) all = {0};
  struct table lines = {0};
  for (size_t i = 0; i < timeline->count; i++)
    LIST_EACH (share, timeline->columns[i]->shares) {
      const struct site *site = sites_of(&report->findings->sites, share->stack);
      struct line_key line = site_line_key(site);
      size_t index = table_number(&lines, &line, sizeof line);
      if (index >= all.count) LIST_ADD(all)->site = site;
      struct series *series = &all.items[index];
      series->bytes[i] += share->bytes;
      if (series->bytes[i] > series->highest) series->highest = series->bytes[i];
    }
  LIST_SORT(all, highest_first);
  json_t *list = json_array();
  for (size_t i = 0; i < all.count && i < MOST_SERIES; i++) {
    json_t *name = taken_string(wording_holder(report, all.items[i].site));
    json_t *bytes = numbers(all.items[i].bytes, timeline->count);
    json_array_append_new(list, json_pack("{so so}", "name", name, "bytes", bytes));
  }
  table_free(&lines, NULL);
  free(all.items);
  return list;
}

// Returns what the page needs to draw one process's memory over time, and its table of holders.
static json_t *process_object(struct html_data *data, const struct process_history *process) {
  const struct timeline *timeline = &process->breakdown->timeline;
  uint64_t totals[TIMELINE_COLUMNS], cached[TIMELINE_COLUMNS];
  for (size_t i = 0; i < timeline->count; i++) {
    totals[i] = timeline->columns[i]->total;
    cached[i] = timeline->columns[i]->cached;
  }
  json_t *holders = json_array();
  LIST_EACH (holder, process->breakdown->holders) {
    const struct site *site = sites_of(&data->report->findings->sites, holder->stack);
    char *library = site->user.count ? NULL : wording_holder(data->report, site);
    json_array_append_new(holders, json_pack("[oooo]", html_stack(data, site), number(holder->at_peak),
                                             number(holder->at_end), taken_string(library)));
  }
  json_t *object = json_object();
  set_field(object, "name", taken_string(wording_process(process)));
  set_field(object, "peak", number(memory_total(&process->peak)));
  set_field(object, "timed", json_boolean(process->is_timed));
  set_field(object, "exited", json_boolean(history_ended_normally(process)));
  set_field(object, "step", number(1ull << timeline->shift));
  set_field(object, "totals", numbers(totals, timeline->count));
  set_field(object, "cached", numbers(cached, timeline->count));
  set_field(object, "series", series_of(data->report, timeline));
  set_field(object, "holders", holders);
  return object;
}

json_t *html_memory(struct html_data *data) {
  json_t *list = json_array();
  LIST_EACH (process, data->report->findings->history->with_breakdown)
    if (memory_total(&(*process)->peak)) json_array_append_new(list, process_object(data, *process));
  return list;
}
