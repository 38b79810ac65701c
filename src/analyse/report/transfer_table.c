#include "analyse/report/transfer_table.h"

#include "analyse/report/json_fields.h"
#include "analyse/report/location_json.h"
#include "analyse/report/wording.h"
#include "base/json/values.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

enum { MOST_ROWS = 15 };

struct transfer_row {
  const struct frame *location;
  const char *variable; // NULL if it has no known name
  struct traffic traffic[DIRECTION_COUNT];
  struct traffic total;
  size_t order; // in which the rows were made; it breaks ties
};
typedef LIST(struct transfer_row) row_list;

static void add_movement(row_list *rows, struct table *numbers, const struct findings *findings,
                         const struct movement *movement) {
  const struct site *site = sites_of(&findings->sites, movement->stack);
  const char *variable = site_variable_name(site, &movement->variable, findings->history->sources);
  struct line_key line = site_line_key(site);
  // Variables that have no name are still kept apart, by their positions.
  uint64_t position = variable ? 0 : clause_position_to_number(movement->variable.position);
  uint64_t key[] = {(uintptr_t)line.where, line.line, (uintptr_t)variable, position};
  size_t number = table_number(numbers, key, sizeof key);
  if (number >= rows->count)
    *LIST_ADD(*rows) =
        (struct transfer_row){.location = site_location(site), .variable = variable, .order = number};
  struct transfer_row *row = &rows->items[number];
  for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
    traffic_add(&row->traffic[direction], &movement->traffic[direction]);
    traffic_add(&row->total, &movement->traffic[direction]);
  }
}

static int most_bytes_first(const void *left, const void *right) {
  const struct transfer_row *a = left;
  const struct transfer_row *b = right;
  if (a->total.bytes != b->total.bytes) return order_descending(a->total.bytes, b->total.bytes);
  return order_ascending(a->order, b->order);
}

static row_list make_rows(const struct findings *findings) {
  row_list rows = {0};
  struct table numbers = {0};
  LIST_EACH (process, findings->history->processes)
    LIST_EACH (movement, (*process)->movements.all) add_movement(&rows, &numbers, findings, movement);
  table_free(&numbers, NULL);
  LIST_SORT(rows, most_bytes_first);
  return rows;
}

static struct phrase bytes_or_dash(uint64_t bytes) {
  if (!bytes) return (struct phrase){"-"};
  return text_bytes(bytes);
}

static void put_row(struct printer *printer, const struct transfer_row *row) {
  put(printer, NULL, "  %11s %11s %9llu %9llu %15s  ",
      bytes_or_dash(row->traffic[DIRECTION_TO_DEVICE].bytes).text,
      bytes_or_dash(row->traffic[DIRECTION_TO_HOST].bytes).text, (unsigned long long)row->total.count,
      (unsigned long long)row->total.unchanged, bytes_or_dash(row->total.unchanged_bytes).text);
  if (row->variable) put(printer, NULL, "%s at ", row->variable);
  char *location = wording_location(printer->report, row->location);
  if (row->total.uncompared)
    text_append(&location, " (%llu not compared)", (unsigned long long)row->total.uncompared);
  put_line(printer, NULL, "", location);
}

void transfer_table_put(struct printer *printer) {
  row_list rows = make_rows(printer->report->findings);
  if (!rows.count) return;
  put_line(printer, BOLD, "Transfers, by line and variable", text_copy(""));
  put(printer, DIM, "  %11s %11s %9s %9s %15s  what", "to device", "to host", "copies", "unchanged",
      "unchanged bytes");
  end_line(printer);
  for (size_t i = 0; i < rows.count && i < MOST_ROWS; i++) put_row(printer, &rows.items[i]);
  if (rows.count > MOST_ROWS)
    put_line(printer, DIM, "  and ", text_format("%zu more; --json lists them", rows.count - MOST_ROWS));
  end_line(printer);
  free(rows.items);
}

static json_t *traffic_json(const struct traffic *traffic) {
  json_t *object = json_object();
  set_field(object, "count", number(traffic->count));
  set_field(object, "bytes", number(traffic->bytes));
  set_field(object, "unchanged", number(traffic->unchanged));
  set_field(object, "unchanged_bytes", number(traffic->unchanged_bytes));
  set_field(object, "not_compared", number(traffic->uncompared));
  return object;
}

json_t *transfer_table_json(const struct report *report) {
  row_list rows = make_rows(report->findings);
  json_t *list = json_array();
  LIST_EACH (row, rows) {
    json_t *object = json_object();
    set_field(object, "variable", string(row->variable));
    set_field(object, "location", location_json(report, row->location));
    set_field(object, "to_device", traffic_json(&row->traffic[DIRECTION_TO_DEVICE]));
    set_field(object, "to_host", traffic_json(&row->traffic[DIRECTION_TO_HOST]));
    json_array_append_new(list, object);
  }
  free(rows.items);
  return list;
}
