#include "analyse/compare/worsening.h"

#include "analyse/compare/paths.h"
#include "analyse/findings/findings.h"
#include "base/json/fields.h"
#include "base/text.h"

#include <stdlib.h>

// With a scheduler, what each thread acquires once may be acquired by few threads or by all.
enum { MOST_THREADS = 256 };

// Of a job, the rank with the most speaks for it, so that more ranks are not worse.
static uint64_t amount(const json_t *finding, const char *name) {
  uint64_t most = 0;
  FIELD_EACH (rank, finding, "ranks")
    if (field_count(rank, name) > most) most = field_count(rank, name);
  return most ? most : field_count(finding, name);
}

// Which threads of a kernel meet a fault, and how often, is up to the GPU's own scheduler.
static char *larger_amount(const json_t *earlier, const json_t *later, bool is_scheduled, uint64_t threads) {
  uint64_t old_count = amount(earlier, "count"), count = amount(later, "count");
  uint64_t old_bytes = amount(earlier, "bytes"), bytes = amount(later, "bytes");
  bool varies =
      is_scheduled || json_is_object(json_object_get(later, "kernel")) || json_object_get(later, "remedies");
  bool exceeds_threads = is_scheduled && threads && count > old_count * threads;
  if (varies ? exceeds_threads || (count / 2 > old_count && count > MOST_THREADS) : count > old_count)
    return text_format("it happens %s, up from %llu", text_count(count, "time").text,
                       (unsigned long long)old_count);
  if (varies ? count && old_count && bytes / count / 2 > old_bytes / old_count && bytes / 2 > old_bytes
             : bytes > old_bytes)
    return text_format("it is %s, up from %s", text_bytes(bytes).text, text_bytes(old_bytes).text);
  return NULL;
}

char *worsening_of(const json_t *earlier, const json_t *later, uint64_t threads) {
  if (severity_named(field_text(later, "severity")) > severity_named(field_text(earlier, "severity")))
    return text_format("it was only a %s", field_text(earlier, "severity"));
  struct paths old = paths_of(earlier), new = paths_of(later);
  const struct path *path = paths_find_new(&old, &new);
  char *callers = path ? words_joined(&path->callers, ", from ") : NULL;
  char *how = path ? text_format("it has a new call path%s%s", *callers ? ": from " : "", callers)
                   : larger_amount(earlier, later, old.is_scheduled || new.is_scheduled, threads);
  free(callers);
  paths_free(&old);
  paths_free(&new);
  return how;
}
