#include "compare/paths.h"

#include "base/text.h"
#include "compare/fields.h"
#include "symbols/names.h"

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
  bool is = false;
  for (size_t i = 0; !is && i < COUNT_OF(schedulers); i++)
    is = !fnmatch(schedulers[i].glob,
                  strcmp(schedulers[i].field, "function") ? field_text(frame, schedulers[i].field) : function,
                  FNM_EXTMATCH);
  free(function);
  return is;
}

// The main thread's stack begins in the program or the loader, and any other's in the C library.
static bool begins_a_thread(const json_t *frame) {
  return !fnmatch("lib@(c|pthread)?(-*).so*", text_file_name(field_text(frame, "module")), FNM_EXTMATCH);
}

static bool is_at(const json_t *frame, const json_t *location) {
  return field_is(frame, "function", field_text(location, "function")) &&
         field_count(frame, "offset") == field_count(location, "offset");
}

static void add_path(struct paths *paths, const json_t *object, const json_t *location) {
  struct path *path = LIST_ADD(paths->all);
  bool is_above = false;
  FIELD_EACH (frame, object, "stack") {
    bool is_user = json_is_true(json_object_get(frame, "user"));
    if (is_above && is_scheduler(frame)) {
      paths->is_scheduled = true;
      return;
    }
    char *function = names_bare(field_text(frame, "function"));
    // A lambda's name depends on its neighbours, and on whether it was inlined.
    if (is_above && is_user && *function && !text_ends_with(function, "operator()"))
      words_add(&path->callers, text_copy(function));
    free(function);
    is_above |= is_at(frame, location);
    if (frame_index + 1 == json_array_size(json_object_get(object, "stack")))
      paths->is_scheduled |= begins_a_thread(frame);
  }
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

bool paths_are_same(const struct path *a, const struct path *b) {
  return a->callers.count == b->callers.count && holds_all(&a->callers, &b->callers);
}

// A path that is gone may be the same as a new one with fewer or more frames: a tail call leaves none.
const struct path *paths_find_new(struct paths *earlier, struct paths *later) {
  LIST_EACH (new, later->all)
    LIST_EACH (old, earlier->all)
      if (paths_are_same(old, new)) old->is_shared = new->is_shared = true;
  LIST_EACH (new, later->all) {
    LIST_EACH (old, earlier->all)
      if (!old->is_shared && !new->is_shared &&
          (holds_all(&old->callers, &new->callers) || holds_all(&new->callers, &old->callers)))
        old->is_shared = new->is_shared = true;
    if (!new->is_shared && earlier->all.count) return new;
  }
  return NULL;
}

void paths_free(struct paths *paths) {
  LIST_EACH (path, paths->all) words_free(&path->callers);
  free(paths->all.items);
}
