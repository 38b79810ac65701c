#include "compare/wrappers.h"

#include "base/text.h"
#include "compare/fields.h"
#include "compare/paths.h"

static json_t *innermost(const json_t *finding) {
  FIELD_EACH (frame, finding, "stack")
    if (json_is_true(json_object_get(frame, "user"))) return frame;
  return NULL;
}

static bool is_same_function(const json_t *a, const json_t *b) {
  return *field_text(a, "function") && field_is(a, "function", field_text(b, "function")) &&
         !strcmp(text_file_name(field_text(a, "file")), text_file_name(field_text(b, "file")));
}

json_t *wrappers_unwrapped(json_t *finding) {
  json_t *copy = json_copy(finding);
  json_object_set(copy, "location", innermost(finding));
  json_object_del(copy, "ranks");
  return copy;
}

static void add(json_t *sum, const json_t *path, const char *name) {
  uint64_t total = field_count(sum, name) + field_count(path, name);
  json_object_set_new(sum, name, json_integer((json_int_t)total));
}

// Says whether there were any.
static bool take_shared_paths(json_t *sum, json_t *old, const struct paths *wanted) {
  json_t *unwrapped = wrappers_unwrapped(old);
  struct paths paths = paths_of(unwrapped);
  bool has_any = false;
  FIELD_EACH (path, old, "paths") {
    bool is_wanted = false;
    LIST_EACH (each, wanted->all) is_wanted |= paths_are_same(each, &paths.all.items[path_index]);
    if (!is_wanted) continue;
    has_any = true;
    json_array_append(json_object_get(sum, "paths"), path);
    add(sum, path, "count");
    add(sum, path, "bytes");
    json_object_set(sum, "severity", json_object_get(old, "severity"));
    json_object_set(sum, "location", innermost(old));
  }
  paths_free(&paths);
  json_decref(unwrapped);
  return has_any;
}

json_t *wrappers_find_earlier(const json_t *earlier, const bool *is_paired, bool *is_matched,
                              json_t *finding) {
  const json_t *inner = innermost(finding), *location = json_object_get(finding, "location");
  json_t *sum = json_pack("{s[]}", "paths"), *unwrapped = wrappers_unwrapped(finding);
  struct paths wanted = paths_of(unwrapped);
  FIELD_EACH (old, earlier, "findings")
    if (!is_paired[old_index] && is_same_function(inner, innermost(old)) &&
        !is_same_function(location, json_object_get(old, "location")) &&
        field_is(old, "kind", field_text(finding, "kind")) &&
        field_is(old, "resource", field_text(finding, "resource")))
      is_matched[old_index] |= take_shared_paths(sum, old, &wanted);
  paths_free(&wanted);
  json_decref(unwrapped);
  if (json_object_get(sum, "severity")) return sum;
  json_decref(sum);
  return NULL;
}
