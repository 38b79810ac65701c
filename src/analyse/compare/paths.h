// A JSON finding's call paths, in a form that does not depend on lines, optimisation or scheduling.
#pragma once

#include "base/words.h"

#include <jansson.h>

struct path {
  struct words callers; // the user's functions above the location, up to a scheduler; recursion counts once
  bool is_shared;       // with the other report
};

struct paths {
  LIST(struct path) all; // in the finding's order
  bool is_scheduled;     // it happens in worker threads or tasks, so how often may differ from run to run
};

struct paths paths_of(const json_t *finding);
char *path_key(const struct path *path); // equal for paths that are the same; released with free()

// Returns the first of the later paths that the earlier finding did not have, or NULL.
const struct path *paths_find_new(struct paths *earlier, struct paths *later);
void paths_free(struct paths *paths);
