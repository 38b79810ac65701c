#include "inject/record/core/globs.h"

#include "format/spool.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

bool globs_match(const char *globs, const char *name) {
  char glob[GLOBS_BYTES];
  for (const char *end = strchr(globs, '\n'); end; end = strchr(globs, '\n')) {
    snprintf(glob, sizeof glob, "%.*s", (int)(end - globs), globs);
    // A name such as "step[0]" matches itself, although as a glob it would not.
    if (!strcmp(glob, name) || !fnmatch(glob, name, 0)) return true;
    globs = end + 1;
  }
  return false;
}
