#include "analyse/compare/paths.h"

#include "analyse/symbols/names.h"
#include "base/json/fields.h"
#include "base/table.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>

// Code that runs the user's tasks on whichever thread is free, and inside whichever other task is waiting.
static const struct {
  const char *field, *glob;
} schedulers[] = {
    {"module", "?(*/)lib@(tbb|gomp|omp|iomp5|nvomp|hpx*|starpu*|legion|realm)?([-._0-9]*).so*"},
    {"function", "@(tbb|oneapi::tbb|tf|hpx|folly|boost::asio)::*"},
    {"function", "@(GOMP_parallel*|GOMP_task*|gomp_thread_start|__kmp*)"},
    {"file", "*/@(concurrent/futures/thread|multiprocessing/pool|asyncio/events).py"},
};

static bool is_scheduler(const json_t *frame) {
  char *function = names_bare(field_text(frame, "function"));
  bool matches = false;
  for (size_t i = 0; !matches && i < COUNT_OF(schedulers); i++) {
    const char *field = schedulers[i].field;
    const char *text = !strcmp(field, "function") ? function : field_text(frame, field);
    matches = !fnmatch(schedulers[i].glob, text, FNM_EXTMATCH);
  }
  free(function);
  return matches;
}

// The main thread's stack begins in the program or the loader, and any other's in the C library.
static bool begins_a_thread(const json_t *frame) {
  return !fnmatch("lib@(c|pthread)?(-*).so*", text_file_name(field_text(frame, "module")), FNM_EXTMATCH);
}

static bool is_at(const json_t *frame, const json_t *location) {
  return field_is(frame, "function", field_text(location, "function")) &&
         field_count(frame, "offset") == field_count(location, "offset");
}

// Adds a call path, which is made of the frames that come after the location in its stack.
static void add_path(struct paths *paths, const json_t *object, const json_t *location) {
  struct path *path = LIST_ADD(paths->all);
  const json_t *outermost = NULL;
  bool is_past_location = false;
  FIELD_EACH (frame, object, "stack") {
    outermost = frame;
    if (!is_past_location) {
      is_past_location = is_at(frame, location);
      continue;
    }
    if (is_scheduler(frame)) {
      paths->is_scheduled = true;
      return;
    }
    if (!json_is_true(json_object_get(frame, "user"))) continue;
    char *function = names_bare(field_text(frame, "function"));
    // A lambda is left out, because its name depends on its neighbours and on whether it was inlined.
    if (*function && !text_ends_with(function, "operator()")) words_add(&path->callers, text_copy(function));
    free(function);
  }
  if (outermost && begins_a_thread(outermost)) paths->is_scheduled = true;
}

struct paths paths_of(const json_t *finding) {
  struct paths paths = {0};
  FIELD_EACH (path, finding, "paths") add_path(&paths, path, json_object_get(finding, "location"));
  return paths;
}

static bool holds_all(const struct words *whole, const struct words *part) {
  LIST_EACH (word, *part)
    if (!words_has(whole, *word)) return false;
  return true;
}

static int by_text(const void *left, const void *right) {
  return strcmp(*(char *const *)left, *(char *const *)right);
}

char *path_key(const struct path *path) {
  struct words sorted = {0}; // it only borrows the words
  LIST_EACH (caller, path->callers) *LIST_ADD(sorted) = *caller;
  LIST_SORT(sorted, by_text);
  char *key = words_joined(&sorted, "\n");
  free(sorted.items);
  return key;
}

// Marks those of `paths` that `others` has too.
static void mark_shared(struct paths *paths, const struct paths *others) {
  struct table keys = {0};
  LIST_EACH (other, others->all) {
    char *key = path_key(other);
    *table_slot(&keys, key, strlen(key)) = other;
    free(key);
  }
  LIST_EACH (path, paths->all) {
    char *key = path_key(path);
    path->is_shared = table_get(&keys, key, strlen(key));
    free(key);
  }
  table_free(&keys, NULL);
}

// A path that is gone may be the same as a new one with fewer or more frames, because a tail call leaves
// none.
static bool may_be_same(const struct path *a, const struct path *b) {
  return holds_all(&a->callers, &b->callers) || holds_all(&b->callers, &a->callers);
}

const struct path *paths_find_new(struct paths *earlier, struct paths *later) {
  if (!earlier->all.count) return NULL;
  mark_shared(earlier, later);
  mark_shared(later, earlier);
  struct path *first_gone = earlier->all.items;
  const struct path *end = first_gone + earlier->all.count;
  LIST_EACH (new, later->all) {
    while (first_gone < end && first_gone->is_shared) first_gone++;
    for (struct path *old = first_gone; old < end && !new->is_shared; old++) {
      if (old->is_shared || !may_be_same(old, new)) continue;
      old->is_shared = true;
      new->is_shared = true;
    }
    if (!new->is_shared) return new;
  }
  return NULL;
}

void paths_free(struct paths *paths) {
  LIST_EACH (path, paths->all) words_free(&path->callers);
  free(paths->all.items);
}
