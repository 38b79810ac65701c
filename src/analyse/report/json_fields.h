// Builds the JSON objects of the reports, a field to a line.
#pragma once

#include "base/json/values.h"
#include "base/memory.h"

// Takes over `value`. The fields of an object are written in the order in which they are set.
static inline void set_field(json_t *object, const char *name, json_t *value) {
  if (json_object_set_new(object, name, value)) memory_exhausted();
}

static inline json_t *number_or_null(bool is_known, uint64_t value) {
  return is_known ? number(value) : json_null();
}
