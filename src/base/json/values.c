#include "base/json/values.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

json_t *string(const char *text) {
  if (!text) return json_null();
  char *valid = text_escaped(text, false);
  json_t *value = json_string(valid);
  free(valid);
  return value;
}

json_t *taken_string(char *text) {
  json_t *value = string(text);
  free(text);
  return value;
}

json_t *number(uint64_t value) { return json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value); }

json_t *real(double value) { return isfinite(value) ? json_real(value) : json_null(); }

json_t *strings(const struct words *words) {
  json_t *list = json_array();
  LIST_EACH (word, *words) json_array_append_new(list, string(*word));
  return list;
}

void write_document(json_t *root, FILE *out) {
  if (!root) memory_exhausted();
  json_dumpf(root, out, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
  fputc('\n', out);
  json_decref(root);
}
