#include "inject/kernels/host/filter.h"

#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// "a::b" from _ZN1a1bIiEEvPf. The demangler is in a library that the program may have another version of.
static char *qualified_name(const char *symbol) {
  char *name = NULL, *rest = (char *)symbol + (strncmp(symbol, "_Z", 2) ? strlen(symbol) : 2);
  bool is_nested = *rest == 'N';
  for (rest += is_nested; !name || is_nested;) {
    rest += *rest == 'L';
    size_t length = *rest >= '1' && *rest <= '9' ? strtoul(rest, &rest, 10) : 0;
    if (!length || length > strlen(rest)) break;
    text_append(&name, "%s%.*s", name ? "::" : "", (int)length, rest);
    rest += length;
  }
  return name ? name : text_format("%s", symbol);
}

bool filter_matches(const char *globs, const char *kernel) {
  char *qualified = qualified_name(kernel);
  const char *alone = strrchr(qualified, ':') ? strrchr(qualified, ':') + 1 : qualified;
  bool matches = !*globs;
  for (const char *end; !matches && (end = strchr(globs, '\n')); globs = end + 1) {
    char *glob = text_format("%.*s", (int)(end - globs), globs);
    matches = !fnmatch(glob, kernel, 0) || !fnmatch(glob, qualified, 0) || !fnmatch(glob, alone, 0);
    free(glob);
  }
  free(qualified);
  return matches;
}
