#include "tools/validate/histograms/json_text.h"

#include "base/text.h"
#include "tools/validate/histograms/passages.h"

#include <stdlib.h>

char *json_text_path(const char *outer, const char *inner) {
  return text_format("%s%s%s", outer, *outer ? "/" : "", inner);
}

static void add_value(struct histogram *histogram, const char *place, json_t *value);

static void add_inner(struct histogram *histogram, const char *place, const char *key, json_t *value) {
  char *path = json_text_path(place, key);
  add_value(histogram, path, value);
  free(path);
}

static void add_value(struct histogram *histogram, const char *place, json_t *value) {
  if (json_array_size(value)) {
    for (size_t i = 0; i < json_array_size(value); i++) {
      char *index = text_format("%zu", i);
      add_inner(histogram, place, index, json_array_get(value, i));
      free(index);
    }
  } else if (json_object_size(value)) {
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
      add_inner(histogram, place, json_object_iter_key(member), json_object_iter_value(member));
  } else if (json_is_string(value)) {
    passages_add(histogram, text_copy(place), json_string_value(value), '.');
  } else {
    char *text = json_is_number(value) ? text_format("%.15g", json_number_value(value))
                                       : json_dumps(value, JSON_ENCODE_ANY);
    if (!text) memory_exhausted();
    struct passage *passage = passages_add(histogram, text_copy(place), text, '.');
    passage->number = json_number_value(value);
    free(text);
  }
}

void json_text_add(struct histograms *histograms, const char *name, json_t *value) {
  struct histogram *histogram = passages_begin(histograms, name);
  add_value(histogram, "", value);
  passages_sort(histogram);
}
