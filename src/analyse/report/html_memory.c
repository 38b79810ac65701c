#include "analyse/report/html_data.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_SERIES = 7, MOST_RACES = 12 };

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

static bool have_same_shares(const struct column *a, const struct column *b) {
  if (a->shares.count != b->shares.count) return false;
  for (size_t i = 0; i < a->shares.count; i++) {
    const struct share *left = &a->shares.items[i];
    const struct share *right = &b->shares.items[i];
    if (left->stack != right->stack || left->bytes != right->bytes) return false;
  }
  return true;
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

// The stacks that hold one process's memory at any of the moments that the page can show.
struct holder_list {
  struct html_data *data;
  json_t *entries;
  struct table numbers;
};

// Returns the stack's index in the list. Its entry is the stack, and a name for it if no frame is the user's.
// The source round the user's frames is added too, for the flame graph to show.
static json_t *holder_index(struct holder_list *holders, const struct stack *stack) {
  size_t index = table_number(&holders->numbers, &stack->number, sizeof stack->number);
  if (index < json_array_size(holders->entries)) return number(index);
  struct html_data *data = holders->data;
  const struct site *site = sites_of(&data->report->findings->sites, stack);
  char *library = site->user.count ? NULL : wording_holder(data->report, site);
  json_array_append_new(holders->entries, json_pack("[oo]", html_stack(data, site), taken_string(library)));
  LIST_EACH (frame, site->user) html_add_frame_source(data, *frame);
  return number(index);
}

// A list of shares is flat, to keep the page small: a holder's index, its bytes, the next holder's index...
static void add_share(json_t *shares, struct holder_list *holders, const struct stack *stack,
                      uint64_t bytes) {
  if (!bytes) return;
  json_array_append_new(shares, holder_index(holders, stack));
  json_array_append_new(shares, number(bytes));
}

// Returns the shares of each column, with null for a column that repeats the one before it.
static json_t *column_shares(struct holder_list *holders, const struct timeline *timeline) {
  json_t *list = json_array();
  for (size_t i = 0; i < timeline->count; i++) {
    const struct column *column = timeline->columns[i];
    if (i > 0 && have_same_shares(column, timeline->columns[i - 1])) {
      json_array_append_new(list, json_null());
      continue;
    }
    json_t *shares = json_array();
    LIST_EACH (share, column->shares) add_share(shares, holders, share->stack, share->bytes);
    json_array_append_new(list, shares);
  }
  return list;
}

// Returns where a position lies along the timeline, in columns, and the line that made an access there.
static json_t *race_side(const struct html_data *data, const struct timeline *timeline, uint64_t position,
                         const struct frame *location) {
  uint64_t offset = position > timeline->start ? position - timeline->start : 0;
  double column = (double)offset / (double)(1ull << timeline->shift);
  char *name = location ? wording_location(data->report, location) : text_copy("the host");
  return json_pack("{sf so}", "column", column < (double)timeline->count ? column : (double)timeline->count,
                   "place", taken_string(name));
}

// Returns the two sides of each of the process's races. A summary does not keep their positions.
static json_t *races_of(const struct html_data *data, const struct process_history *process) {
  const struct timeline *timeline = &process->breakdown->timeline;
  json_t *list = json_array();
  LIST_EACH (each, data->report->findings->all) {
    const struct finding *finding = *each;
    if (finding->process != process || !finding->fact || !finding->fact->race_positions[0]) continue;
    if (finding->severity == SEVERITY_NOTE || json_array_size(list) == MOST_RACES) continue;
    const uint64_t *positions = finding->fact->race_positions;
    const struct related *other = finding_related(finding, ROLE_CONFLICTS);
    json_array_append_new(list,
                          json_pack("[oo]", race_side(data, timeline, positions[0], finding->location),
                                    race_side(data, timeline, positions[1], other ? other->location : NULL)));
  }
  return list;
}

// Returns what the page needs to draw one process's memory over time, and who held it.
static json_t *process_object(struct html_data *data, const struct process_history *process) {
  const struct timeline *timeline = &process->breakdown->timeline;
  uint64_t totals[TIMELINE_COLUMNS], cached[TIMELINE_COLUMNS];
  for (size_t i = 0; i < timeline->count; i++) {
    totals[i] = timeline->columns[i]->total;
    cached[i] = timeline->columns[i]->cached;
  }
  struct holder_list holders = {.data = data, .entries = json_array()};
  json_t *at_peak = json_array();
  json_t *at_end = json_array();
  LIST_EACH (holder, process->breakdown->holders) {
    add_share(at_peak, &holders, holder->stack, holder->at_peak);
    add_share(at_end, &holders, holder->stack, holder->at_end);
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
  set_field(object, "races", races_of(data, process));
  set_field(object, "atPeak", at_peak);
  set_field(object, "atEnd", at_end);
  set_field(object, "shares", column_shares(&holders, timeline));
  set_field(object, "holders", holders.entries);
  table_free(&holders.numbers, NULL);
  return object;
}

json_t *html_memory(struct html_data *data) {
  json_t *list = json_array();
  LIST_EACH (process, data->report->findings->history->with_breakdown)
    if (memory_total(&(*process)->peak)) json_array_append_new(list, process_object(data, *process));
  return list;
}
