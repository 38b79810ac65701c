// The profile as text and as JSON.
#include "analyse/report/json_fields.h"
#include "analyse/report/location_json.h"
#include "analyse/report/profile.h"
#include "analyse/report/transfer_table.h"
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
  transfer_table_put(printer);
  for (size_t i = 0; i < profile.waste.count && i < MOST_WASTE; i++) {
    const struct profile_waste *waste = &profile.waste.items[i];
    put_line(printer, CYAN, "waste: ", text_copy(waste->message));
    put_line(printer, BLUE, "  --> ", wording_location(printer->report, site_location(waste->site)));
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
    json_t *object = json_object();
    set_field(object, "name", string(row->name));
    set_field(object, "share", real(row->share));
    set_field(object, "count", number(cost->count));
    set_field(object, "total_ns", number(cost->total));
    set_field(object, "mean_ns", number(cost->total / cost->count));
    set_field(object, "least_ns", number(cost->least));
    set_field(object, "most_ns", number(cost->most));
    set_field(object, "bytes", number(cost->bytes));
    set_field(object, "bytes_per_second", row->bandwidth > 0 ? real(row->bandwidth) : json_null());
    json_array_append_new(rows, object);
  }
  return rows;
}

static json_t *waste_json(const struct report *report, const struct profile_waste *waste) {
  static const char *const kinds[WASTE_KIND_COUNT] = {
      [WASTE_ALLOCATION] = "allocation-in-loop",
      [WASTE_MAPPING] = "repeated-mapping",
      [WASTE_COPY] = "repeated-copy",
  };
  json_t *object = json_object();
  set_field(object, "kind", string(kinds[waste->kind]));
  set_field(object, "count", number(waste->count));
  set_field(object, "bytes", number(waste->bytes));
  set_field(object, "message", string(waste->message));
  set_field(object, "hint", string(waste->hint));
  set_field(object, "location", location_json(report, site_location(waste->site)));
  return object;
}

json_t *profile_json(const struct report *report) {
  struct profile profile = profile_make(report);
  json_t *waste = json_array();
  LIST_EACH (each, profile.waste) json_array_append_new(waste, waste_json(report, each));
  json_t *object = json_object();
  set_field(object, "device_times", json_boolean(profile.has_device_times));
  set_field(object, "kernels", table_json(&profile, TABLE_KERNELS));
  set_field(object, "copies", table_json(&profile, TABLE_COPIES));
  set_field(object, "calls", table_json(&profile, TABLE_CALLS));
  set_field(object, "transfers", transfer_table_json(report));
  set_field(object, "waste", waste);
  set_field(object, "notes", strings(&profile.notes));
  profile_free(&profile);
  return object;
}
