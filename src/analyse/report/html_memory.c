#include "analyse/report/html_data.h"

#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_SERIES = 7 };

// One of the user's lines.
struct series {
  const struct site *site;
  uint64_t highest, bytes[TIMELINE_COLUMNS];
};

static int highest_first(const void *left, const void *right) {
  const struct series *a = left, *b = right;
  return a->highest != b->highest ? (a->highest > b->highest ? -1 : 1)
                                  : (a->site > b->site) - (a->site < b->site);
}

static json_t *numbers(const uint64_t *values, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, number(values[i]));
  return list;
}

static json_t *series_of(const struct report *report, const struct timeline *timeline) {
  LIST(struct series) all = {0};
  struct table places = {0};
  for (size_t i = 0; i < timeline->count; i++)
    LIST_EACH (share, timeline->columns[i]->shares) {
      const struct site *site = sites_of(&report->findings->sites, share->stack);
      struct place place = place_of_site(site);
      size_t index = table_number(&places, &place, sizeof place);
      if (index >= all.count) LIST_ADD(all)->site = site;
      struct series *series = &all.items[index];
      series->bytes[i] += share->bytes;
      if (series->bytes[i] > series->highest) series->highest = series->bytes[i];
    }
  LIST_SORT(all, highest_first);
  json_t *list = json_array();
  for (size_t i = 0; i < all.count && i < MOST_SERIES; i++)
    json_array_append_new(list, json_pack("{so so}", "name",
                                          taken_string(wording_holder(report, all.items[i].site)), "bytes",
                                          numbers(all.items[i].bytes, timeline->count)));
  table_free(&places, NULL);
  free(all.items);
  return list;
}

static json_t *story_object(struct html_data *data, const struct process_history *process) {
  const struct timeline *timeline = &process->story->timeline;
  uint64_t totals[TIMELINE_COLUMNS], cached[TIMELINE_COLUMNS];
  for (size_t i = 0; i < timeline->count; i++)
    totals[i] = timeline->columns[i]->total, cached[i] = timeline->columns[i]->cached;
  json_t *holders = json_array();
  LIST_EACH (holder, process->story->holders) {
    const struct site *site = sites_of(&data->report->findings->sites, holder->stack);
    json_array_append_new(
        holders, json_pack("[oooo]", html_stack(data, site), number(holder->at_peak), number(holder->at_end),
                           taken_string(site->user.count ? NULL : wording_holder(data->report, site))));
  }
  return json_pack("{so so sb sb so so so so so}", "name", taken_string(wording_process(process)), "peak",
                   number(memory_total(&process->peak)), "timed", process->is_timed, "exited",
                   history_ended_normally(process), "step", number(1ull << timeline->shift), "totals",
                   numbers(totals, timeline->count), "cached", numbers(cached, timeline->count), "series",
                   series_of(data->report, timeline), "holders", holders);
}

json_t *html_memory(struct html_data *data) {
  json_t *list = json_array();
  LIST_EACH (process, data->report->findings->history->storied)
    if (memory_total(&(*process)->peak)) json_array_append_new(list, story_object(data, *process));
  return list;
}
