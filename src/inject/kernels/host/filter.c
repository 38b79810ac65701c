#include "inject/kernels/host/filter.h"

#include "base/text.h"
#include "format/kernel_gaps.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// Reads one part of a mangled name, such as "5scale", and appends it. False if there is none at `*rest`.
static bool append_part(char **name, const char **rest) {
  const char *start = *rest;
  if (*start == 'L') start++; // it marks a static function
  if (*start < '1' || *start > '9') return false;
  char *letters;
  size_t length = strtoul(start, &letters, 10);
  if (length > strlen(letters)) return false;
  if (*name) text_append(name, "::");
  text_append(name, "%.*s", (int)length, letters);
  *rest = letters + length;
  return true;
}

// "a::b" from _ZN1a1bIiEEvPf. This does not use the demangler, which is in a library that the program may
// have another version of.
static char *qualified_name(const char *symbol) {
  if (!text_starts_with(symbol, "_Z")) return text_copy(symbol);
  const char *rest = symbol + strlen("_Z");
  bool is_nested = *rest == 'N';
  if (is_nested) rest++;
  char *name = NULL;
  if (!append_part(&name, &rest)) return text_copy(symbol);
  while (is_nested && append_part(&name, &rest)) continue;
  return name;
}

bool filter_matches(const char *globs, const char *kernel) {
  if (!*globs) return true;
  char *qualified = qualified_name(kernel);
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
