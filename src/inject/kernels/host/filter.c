#include "inject/kernels/host/filter.h"

#include "base/mangled.h"
#include "base/text.h"
#include "format/kernel_gaps.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// This does not use the demangler, which is in a library that the program may have another version of.
bool filter_matches(const char *globs, const char *kernel) {
  if (!*globs) return true;
  char *qualified = mangled_qualified_name(kernel);
  const char *last_colon = strrchr(qualified, ':');
  const char *alone = last_colon ? last_colon + 1 : qualified;
  bool matches = false;
  for (const char *end = strchr(globs, '\n'); end && !matches; end = strchr(globs, '\n')) {
    char *glob = text_format("%.*s", (int)(end - globs), globs);
    matches = !fnmatch(glob, kernel, 0) || !fnmatch(glob, qualified, 0) || !fnmatch(glob, alone, 0);
    free(glob);
    globs = end + 1;
  }
  free(qualified);
  return matches;
}

const char *filter_leaves_out(const struct control *control, const char *kernel) {
  if (!filter_matches(control->kernel_filter, kernel)) return KERNEL_IS_FILTERED_OUT;
  if (*control->kernel_exclusions && filter_matches(control->kernel_exclusions, kernel))
    return KERNEL_IS_EXCLUDED;
  return NULL;
}
