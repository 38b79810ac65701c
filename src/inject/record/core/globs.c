#include "inject/record/core/globs.h"

#include "format/spool.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

bool globs_match(const char *globs, const char *name) {
  char glob[GLOBS_BYTES];
  for (const char *end; (end = strchr(globs, '\n')); globs = end + 1) {
    snprintf(glob, sizeof glob, "%.*s", (int)(end - globs), globs);
    if (!strcmp(glob, name) || !fnmatch(glob, name, 0)) return true;
  }
  return false;
}
