#include "analyse/compare/wrappers.h"

#include "analyse/compare/paths.h"
#include "base/json/fields.h"
#include "base/text.h"

static json_t *innermost_user_frame(const json_t *finding) {
  FIELD_EACH (frame, finding, "stack")
    if (json_is_true(json_object_get(frame, "user"))) return frame;
  return NULL;
}

json_t *wrappers_unwrapped(json_t *finding) {
  json_t *copy = json_copy(finding);
  json_object_set(copy, "location", innermost_user_frame(finding));
  json_object_del(copy, "ranks");
  return copy;
}

// Adds one of a call path's numbers to the same field of `sum`.
static void add(json_t *sum, const json_t *path, const char *name) {
  uint64_t total = field_count(sum, name) + field_count(path, name);
  json_object_set_new(sum, name, json_integer((json_int_t)total));
}

struct earlier_path {
  size_t finding, path; // indices in the report
};

// Paths that are the same once unwrapped, of findings that are located in one function.
struct path_group {
  char *function;
  LIST(struct earlier_path) paths;
};
typedef LIST(struct path_group) group_list;

// Empty if the function is unknown.
static char *function_key(const json_t *frame) {
  if (!*field_text(frame, "function")) return text_copy("");
  return text_format("%s\n%s", field_text(frame, "function"), text_file_name(field_text(frame, "file")));
}

// A key for each of the finding's call paths, in their order. There are none if its innermost function is
// unknown.
static struct words keys_of(json_t *finding) {
  struct words keys = {0};
  char *inner = function_key(innermost_user_frame(finding));
  json_t *unwrapped = wrappers_unwrapped(finding);
  struct paths paths = {0};
  if (*inner) paths = paths_of(unwrapped);
  LIST_EACH (path, paths.all) {
    char *callers = path_key(path);
    *LIST_ADD(keys) = text_format("%s\n%s\n%s\n%s", field_text(finding, "kind"),
                                  field_text(finding, "resource"), inner, callers);
    free(callers);
  }
  paths_free(&paths);
  json_decref(unwrapped);
  free(inner);
  return keys;
}

// Finds the group for a path's key and a function, or adds one.
static struct path_group *group_of(struct unpaired *unpaired, const char *key, const char *function) {
  void **slot = table_slot(&unpaired->by_path, key, strlen(key));
  if (!*slot) *slot = NEW(group_list);
  group_list *groups = *slot;
  LIST_EACH (group, *groups)
    if (!strcmp(group->function, function)) return group;
  struct path_group *group = LIST_ADD(*groups);
  group->function = text_copy(function);
  return group;
}

struct unpaired wrappers_index(const json_t *earlier, const bool *is_paired) {
  struct unpaired unpaired = {.findings = json_object_get(earlier, "findings")};
  FIELD_EACH (finding, earlier, "findings") {
    if (is_paired[finding_index]) continue;
    char *function = function_key(json_object_get(finding, "location"));
    struct words keys = keys_of(finding);
    for (size_t i = 0; i < keys.count; i++) {
      struct path_group *group = group_of(&unpaired, keys.items[i], function);
      *LIST_ADD(group->paths) = (struct earlier_path){finding_index, i};
    }
    words_free(&keys);
    free(function);
  }
  return unpaired;
}

static void free_groups(void *value) {
  group_list *groups = value;
  LIST_EACH (group, *groups) {
    free(group->function);
    free(group->paths.items);
  }
  free(groups->items);
  free(groups);
}

void wrappers_index_free(struct unpaired *unpaired) { table_free(&unpaired->by_path, free_groups); }

// Adds a group's call paths to the finding `sum`, and marks the findings that they come from as matched.
static void take_group(json_t *sum, const struct unpaired *unpaired, const struct path_group *group,
                       bool *is_matched) {
  LIST_EACH (each, group->paths) {
    json_t *old = json_array_get(unpaired->findings, each->finding);
    json_t *path = json_array_get(json_object_get(old, "paths"), each->path);
    is_matched[each->finding] = true;
    json_array_append(json_object_get(sum, "paths"), path);
    add(sum, path, "count");
    add(sum, path, "bytes");
    json_object_set(sum, "severity", json_object_get(old, "severity"));
    json_object_set(sum, "location", innermost_user_frame(old));
  }
}

json_t *wrappers_find_earlier(const struct unpaired *unpaired, bool *is_matched, json_t *finding) {
  json_t *sum = json_pack("{s[]}", "paths");
  char *function = function_key(json_object_get(finding, "location"));
  struct words keys = keys_of(finding);
  struct table seen = {0};
  LIST_EACH (key, keys) {
    const group_list *groups = table_get(&unpaired->by_path, *key, strlen(*key));
    bool is_repeat = table_count_up(&seen, *key, strlen(*key)) > 1;
    if (!groups || is_repeat) continue;
    // A finding in the same function has not moved across a wrapper, so it is another finding.
    LIST_EACH (group, *groups)
      if (!*function || strcmp(group->function, function) != 0) take_group(sum, unpaired, group, is_matched);
  }
  table_free(&seen, NULL);
  words_free(&keys);
  free(function);
  if (json_object_get(sum, "severity")) return sum;
  json_decref(sum);
  return NULL;
}
