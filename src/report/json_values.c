#include "report/json_values.h"

#include "base/memory.h"
#include "base/text.h"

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

void write_document(json_t *root, FILE *out) {
  if (!root) memory_exhausted();
  json_dumpf(root, out, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
  fputc('\n', out);
  json_decref(root);
}
