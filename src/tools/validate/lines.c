#include "tools/validate/lines.h"

#include <string.h>

void lines_trim_end(char *text) {
  size_t length = strlen(text);
  while (length && text[length - 1] == '\n') length--;
  text[length] = '\0';
}

const char *lines_last(const char *text) {
  const char *last_break = strrchr(text, '\n');
  if (!last_break) return text;
  return last_break + 1;
}
