#include "tools/validate/histograms/json_text.h"

#include "base/text.h"
#include "tools/validate/histograms/text_values.h"

#include <stdlib.h>

char *json_text_path(const char *outer, const char *inner) {
  if (!*outer) return text_copy(inner);
  return text_format("%s/%s", outer, inner);
}

static void add_value(struct histogram *histogram, const char *where, json_t *value);

static void add_inner(struct histogram *histogram, const char *where, const char *key, json_t *value) {
  char *path = json_text_path(where, key);
  add_value(histogram, path, value);
  free(path);
}

// Adds each string, number and other leaf under `value`, with its path. An empty list or object is a leaf.
static void add_value(struct histogram *histogram, const char *where, json_t *value) {
  if (json_array_size(value)) {
    for (size_t i = 0; i < json_array_size(value); i++) {
      char *index = text_format("%zu", i);
      add_inner(histogram, where, index, json_array_get(value, i));
      free(index);
    }
  } else if (json_object_size(value)) {
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) { add_inner(histogram, where, key, member); }
  } else if (json_is_string(value)) {
    text_values_add(histogram, text_copy(where), json_string_value(value), '.');
  } else {
    char *text;
    if (json_is_number(value))
      text = text_format("%.15g", json_number_value(value));
    else
      text = json_dumps(value, JSON_ENCODE_ANY);
    if (!text) memory_exhausted();
    struct text_value *text_value = text_values_add(histogram, text_copy(where), text, '.');
    text_value->number = json_number_value(value); // the text is rounded
    free(text);
  }
}

void json_text_add(struct histograms *histograms, const char *name, json_t *value) {
  struct histogram *histogram = text_values_begin(histograms, name);
  add_value(histogram, "", value);
  text_values_sort(histogram);
}
