// Where the device's memory went, as all reports give it. Strings are released with free().
#pragma once

#include "analyse/report/printer.h"
#include "analyse/report/reports.h"

#include <jansson.h>

// The process with the highest peak, or NULL if none held memory.
const struct process_history *memory_highest(const struct history *history);

// What each of the user's lines held at that process's peak, the most first. Release its items with free().
struct holding_line {
  const struct site *site; // one of those at that line
  uint64_t bytes;
};
typedef LIST(struct holding_line) holding_lines;
holding_lines memory_at_peak(const struct findings *findings, const struct process_history *process);

void memory_put(struct printer *printer);
json_t *memory_peak_json(const struct report *report);
json_t *memory_pools_json(const struct process_history *process); // null if no pool was followed
