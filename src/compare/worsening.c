#include "compare/worsening.h"

#include "base/text.h"
#include "base/words.h"
#include "check/findings.h"
#include "compare/fields.h"
#include "symbols/names.h"

#include <fnmatch.h>
#include <stdlib.h>

// With a scheduler, what each thread acquires once may be acquired by few threads or by all.
enum { MOST_THREADS = 256 };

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

struct path {
  struct words callers; // the user's functions above the location, up to a scheduler; recursion counts once
  bool is_shared;       // with the other report
};

struct paths {
  LIST(struct path) all;
  bool is_scheduled;
};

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
    if (is_above && is_user && *field_text(frame, "function"))
      words_add(&path->callers, names_bare(field_text(frame, "function")));
    is_above |= is_at(frame, location);
    if (frame_index + 1 == json_array_size(json_object_get(object, "stack")))
      paths->is_scheduled |= begins_a_thread(frame);
  }
}

static struct paths paths_of(const json_t *finding) {
  struct paths paths = {0};
  FIELD_EACH (path, finding, "paths") add_path(&paths, path, json_object_get(finding, "location"));
  return paths;
}

static bool holds_all(const struct words *whole, const struct words *part) {
  LIST_EACH (word, *part)
    if (!words_has(whole, *word)) return false;
  return true;
}

// A path that is gone may be the same as a new one with fewer or more frames: a tail call leaves none.
static const struct path *find_new_path(struct paths *earlier, struct paths *later) {
  LIST_EACH (new, later->all)
    LIST_EACH (old, earlier->all)
      if (old->callers.count == new->callers.count && holds_all(&old->callers, &new->callers))
        old->is_shared = new->is_shared = true;
  LIST_EACH (new, later->all) {
    LIST_EACH (old, earlier->all)
      if (!old->is_shared && !new->is_shared &&
          (holds_all(&old->callers, &new->callers) || holds_all(&new->callers, &old->callers)))
        old->is_shared = new->is_shared = true;
    if (!new->is_shared && earlier->all.count) return new;
  }
  return NULL;
}

static void paths_free(struct paths *paths) {
  LIST_EACH (path, paths->all) words_free(&path->callers);
  free(paths->all.items);
}

// Of a job, the rank with the most speaks for it, so that more ranks are not worse.
static uint64_t amount(const json_t *finding, const char *name) {
  uint64_t most = 0;
  FIELD_EACH (rank, finding, "ranks")
    if (field_count(rank, name) > most) most = field_count(rank, name);
  return most ? most : field_count(finding, name);
}

// Which threads of a kernel meet a fault, and how often, is up to the GPU's own scheduler.
static char *larger_amount(const json_t *earlier, const json_t *later, bool is_scheduled) {
  uint64_t old_count = amount(earlier, "count"), count = amount(later, "count");
  uint64_t old_bytes = amount(earlier, "bytes"), bytes = amount(later, "bytes");
  bool varies =
      is_scheduled || json_is_object(json_object_get(later, "kernel")) || json_object_get(later, "remedies");
  if (varies ? count / 2 > old_count && count > MOST_THREADS : count > old_count)
    return text_format("it happens %s, up from %llu", text_count(count, "time").text,
                       (unsigned long long)old_count);
  if (varies ? count && old_count && bytes / count / 2 > old_bytes / old_count && bytes / 2 > old_bytes
             : bytes > old_bytes)
    return text_format("it is %s, up from %s", text_bytes(bytes).text, text_bytes(old_bytes).text);
  return NULL;
}

char *worsening_of(const json_t *earlier, const json_t *later) {
  if (severity_named(field_text(later, "severity")) > severity_named(field_text(earlier, "severity")))
    return text_format("it was only a %s", field_text(earlier, "severity"));
  struct paths old = paths_of(earlier), new = paths_of(later);
  const struct path *path = find_new_path(&old, &new);
  char *callers = path ? words_joined(&path->callers, ", from ") : NULL;
  char *how = path ? text_format("it has a new call path%s%s", *callers ? ": from " : "", callers)
                   : larger_amount(earlier, later, old.is_scheduled || new.is_scheduled);
  free(callers);
  paths_free(&old);
  paths_free(&new);
  return how;
}
