#include "base/mangled.h"

#include "base/text.h"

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

char *mangled_qualified_name(const char *symbol) {
  if (!text_starts_with(symbol, "_Z")) return text_copy(symbol);
  const char *rest = symbol + strlen("_Z");
  bool is_nested = *rest == 'N';
  if (is_nested) rest++;
  char *name = NULL;
  if (!append_part(&name, &rest)) return text_copy(symbol);
  while (is_nested && append_part(&name, &rest)) continue;
  return name;
}
