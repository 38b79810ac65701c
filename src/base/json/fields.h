// Reads the fields of JSON that may be edited or from another version: what is absent is empty or 0.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static inline const char *field_text(const json_t *object, const char *name) {
  const char *text = json_string_value(json_object_get(object, name));
  return text ? text : "";
}

static inline bool field_is(const json_t *object, const char *name, const char *text) {
  return !strcmp(field_text(object, name), text);
}

static inline uint64_t field_count(const json_t *object, const char *name) {
  const json_t *field = json_object_get(object, name);
  double value = json_is_string(field) ? strtod(json_string_value(field), NULL) : json_number_value(field);
  return value > 0 && value < 1e19 ? (uint64_t)value : 0;
}

#define FIELD_EACH(item, object, name)                                                                       \
  for (size_t item##_index = 0, item##_more = 1; item##_more; item##_more = 0)                               \
    for (json_t * item; (item = json_array_get(json_object_get(object, name), item##_index)); item##_index++)
