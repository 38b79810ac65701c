// The profile as text and as JSON.
#include "analyse/report/location_json.h"
#include "analyse/report/profile.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 15, MOST_WASTE = 10, NAME_BYTES = 100 };

static void put_row(struct printer *printer, const struct profile_row *row) {
  const struct cost *cost = &row->cost;
  put(printer, NULL, "  %5.1f%% %9s %9llu %9s %9s %9s ", 100 * row->share, text_duration(cost->total).text,
      (unsigned long long)cost->count, text_duration(cost->total / cost->count).text,
      text_duration(cost->least).text, text_duration(cost->most).text);
  if (row->bandwidth >= 1)
    put(printer, NULL, "%11s/s", text_bytes((uint64_t)row->bandwidth).text);
  else
    put(printer, NULL, "%13s", "");
  put_line(printer, NULL, "  ", text_shortened(row->name, NAME_BYTES));
}

static void put_table(struct printer *printer, const struct profile *profile, enum profile_table table,
                      const char *title) {
  size_t count = profile->tables[table].count;
  if (!count) return;
  put_line(printer, BOLD, title, text_copy(""));
  put(printer, DIM, "  %6s %9s %9s %9s %9s %9s %13s  name", "share", "total", "count", "mean", "least",
      "most", "bandwidth");
  end_line(printer);
  for (size_t i = 0; i < count && i < MOST_ROWS; i++) put_row(printer, &profile->tables[table].items[i]);
  if (count > MOST_ROWS)
    put_line(printer, DIM, "  and ", text_format("%zu more; --json lists them", count - MOST_ROWS));
  end_line(printer);
}

void profile_put(struct printer *printer) {
  struct profile profile = profile_make(printer->report);
  put_table(printer, &profile, TABLE_KERNELS,
            profile.has_device_times ? "Kernels, on the device" : "Compute constructs, on the host");
  put_table(printer, &profile, TABLE_COPIES, "Copies and fills, on the device");
  put_table(printer, &profile, TABLE_CALLS, "Calls, on the host");
  for (size_t i = 0; i < profile.waste.count && i < MOST_WASTE; i++) {
    const struct profile_waste *waste = &profile.waste.items[i];
    put_line(printer, CYAN, "waste: ", text_copy(waste->message));
    put_line(printer, BLUE, "  --> ", wording_place(printer->report, site_location(waste->site)));
    put_line(printer, GREEN, "  help: ", text_copy(waste->hint));
    end_line(printer);
  }
  if (profile.waste.count > MOST_WASTE)
    put_line(printer, CYAN, "waste: ",
             text_format("at %zu more lines; --json lists them", profile.waste.count - MOST_WASTE));
  LIST_EACH (note, profile.notes) put_line(printer, YELLOW, "profile: ", text_copy(*note));
  profile_free(&profile);
}

static json_t *table_json(const struct profile *profile, enum profile_table table) {
  json_t *rows = json_array();
  LIST_EACH (row, profile->tables[table]) {
    const struct cost *cost = &row->cost;
    json_array_append_new(rows, json_pack("{so sf so so so so so so so}", "name", string(row->name), "share",
                                          row->share, "count", number(cost->count), "total_ns",
                                          number(cost->total), "mean_ns", number(cost->total / cost->count),
                                          "least_ns", number(cost->least), "most_ns", number(cost->most),
                                          "bytes", number(cost->bytes), "bytes_per_second",
                                          row->bandwidth > 0 ? json_real(row->bandwidth) : json_null()));
  }
  return rows;
}

json_t *profile_json(const struct report *report) {
  static const char *const kinds[WASTE_KIND_COUNT] = {"allocation-in-loop", "repeated-mapping",
                                                      "repeated-copy"};
  struct profile profile = profile_make(report);
  json_t *waste = json_array();
  LIST_EACH (each, profile.waste)
    json_array_append_new(waste, json_pack("{ss so so ss ss so}", "kind", kinds[each->kind], "count",
                                           number(each->count), "bytes", number(each->bytes), "message",
                                           each->message, "hint", each->hint, "location",
                                           location_json(report, site_location(each->site))));
  json_t *object =
      json_pack("{sb so so so so so}", "device_times", profile.has_device_times, "kernels",
                table_json(&profile, TABLE_KERNELS), "copies", table_json(&profile, TABLE_COPIES), "calls",
                table_json(&profile, TABLE_CALLS), "waste", waste, "notes", strings(&profile.notes));
  profile_free(&profile);
  return object;
}
