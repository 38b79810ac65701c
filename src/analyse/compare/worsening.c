#include "analyse/compare/worsening.h"

#include "analyse/compare/paths.h"
#include "analyse/findings/findings.h"
#include "base/json/fields.h"
#include "base/text.h"

#include <stdlib.h>

// With a scheduler, what each thread acquires once may be acquired by few threads or by all.
enum { MOST_THREADS = 256 };

// Returns the finding's count or bytes. For a job it is that of the rank with the most, so that running on
// more ranks is not worse.
static uint64_t amount(const json_t *finding, const char *name) {
  uint64_t most = 0;
  FIELD_EACH (rank, finding, "ranks")
    if (field_count(rank, name) > most) most = field_count(rank, name);
  if (most) return most;
  return field_count(finding, name);
}

struct amounts {
  uint64_t count, bytes;
};

static struct amounts amounts_of(const json_t *finding) {
  return (struct amounts){.count = amount(finding, "count"), .bytes = amount(finding, "bytes")};
}

// Whether the amounts may differ between two runs of one program. Which threads of a kernel meet a fault is
// up to the GPU's own scheduler, and a failed start is retried any number of times.
static bool varies_between_runs(const json_t *finding, bool is_scheduled) {
  return is_scheduled || json_is_object(json_object_get(finding, "kernel")) ||
         json_object_get(finding, "remedies");
}

// Whether a count that varies has risen by more than the number of threads can explain.
static bool is_much_more_often(struct amounts old, struct amounts new, bool is_scheduled, uint64_t threads) {
  if (is_scheduled && threads && new.count > old.count *threads) return true;
  return new.count / 2 > old.count &&new.count > MOST_THREADS;
}

// Whether both the total and the mean size have more than doubled.
static bool is_much_larger(struct amounts old, struct amounts new) {
  if (!old.count || !new.count) return false;
  return new.bytes / new.count / 2 > old.bytes / old.count &&new.bytes / 2 > old.bytes;
}

// Says how the count or the size has risen, or returns NULL if neither has by enough to matter.
static char *larger_amount(const json_t *earlier, const json_t *later, bool is_scheduled, uint64_t threads) {
  struct amounts old = amounts_of(earlier);
  struct amounts new = amounts_of(later);
  bool is_more_often = new.count > old.count;
  bool is_larger = new.bytes > old.bytes;
  if (varies_between_runs(later, is_scheduled)) {
    is_more_often = is_much_more_often(old, new, is_scheduled, threads);
    is_larger = is_much_larger(old, new);
  }
  if (is_more_often)
    return text_format("it happens %s, up from %llu", text_count(new.count, "time").text,
                       (unsigned long long)old.count);
  if (is_larger)
    return text_format("it is %s, up from %s", text_bytes(new.bytes).text, text_bytes(old.bytes).text);
  return NULL;
}

static char *describe_new_path(const struct path *path) {
  char *text = text_copy("it has a new call path");
  const char *separator = ":";
  LIST_EACH (caller, path->callers) {
    text_append(&text, "%s from %s", separator, *caller);
    separator = ",";
  }
  return text;
}

char *worsening_of(const json_t *earlier, const json_t *later, uint64_t threads) {
  const char *old_severity = field_text(earlier, "severity");
  if (severity_is_worse(severity_named(field_text(later, "severity")), severity_named(old_severity)))
    return text_format("it was only a %s", old_severity);
  struct paths old = paths_of(earlier);
  struct paths new = paths_of(later);
  const struct path *new_path = paths_find_new(&old, &new);
  bool is_scheduled = old.is_scheduled || new.is_scheduled;
  char *how = new_path ? describe_new_path(new_path) : larger_amount(earlier, later, is_scheduled, threads);
  paths_free(&old);
  paths_free(&new);
  return how;
}
