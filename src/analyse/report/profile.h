// The profile: where the time went, and what is done needlessly often.
#pragma once

#include "analyse/report/printer.h"
#include "analyse/report/reports.h"
#include "base/words.h"

#include <jansson.h>

struct profile_row {
  char *name;
  struct cost cost;
  double share;     // of its table's time
  double bandwidth; // in bytes a second, or 0
};

struct profile_waste {
  enum waste_kind kind;
  const struct site *site;
  uint64_t count, bytes;
  char *message;
  const char *hint;
};

enum profile_table { TABLE_KERNELS, TABLE_COPIES, TABLE_CALLS, TABLE_COUNT };

struct profile {
  bool has_device_times;
  LIST(struct profile_row) tables[TABLE_COUNT]; // the longest total first
  LIST(struct profile_waste) waste;
  struct words notes;
};

// Whether the report has one: it was asked for, or a process was profiled.
bool profile_is_wanted(const struct report *report);
struct profile profile_make(const struct report *report);
void profile_free(struct profile *profile);

void profile_put(struct printer *printer);
json_t *profile_json(const struct report *report);
