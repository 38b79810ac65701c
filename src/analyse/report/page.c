#include "analyse/report/page.h"

#include "base/memory.h"

#include <string.h>

extern const char page_template[], page_style[], page_shared_script[];

// Writes a piece of the page's JSON so that it cannot end its script element. Only "<" has a meaning there,
// and in JSON that occurs only in strings, where it can be escaped.
static int put_data(const char *piece, size_t bytes, void *out) {
  const char *end = piece + bytes;
  for (const char *bracket = memchr(piece, '<', bytes); bracket;
       bracket = memchr(piece, '<', (size_t)(end - piece))) {
    fwrite(piece, 1, (size_t)(bracket - piece), out);
    fputs("\\u003c", out);
    piece = bracket + 1;
  }
  fwrite(piece, 1, (size_t)(end - piece), out);
  return 0;
}

// Copies the template, and fills in each gap that it marks as @NAME@.
void page_write(FILE *out, const char *title, json_t *data, const char *script) {
  if (!data) memory_exhausted();
  const struct {
    const char *name, *text;
  } gaps[] = {{"@TITLE@", title},
              {"@STYLE@", page_style},
              {"@SHARED@", page_shared_script},
              {"@SCRIPT@", script},
              {"@DATA@", NULL}};
  for (const char *in = page_template; *in;) {
    size_t gap = 0;
    while (gap < COUNT_OF(gaps) && strncmp(in, gaps[gap].name, strlen(gaps[gap].name)) != 0) gap++;
    if (gap == COUNT_OF(gaps)) {
      fputc(*in++, out);
      continue;
    }
    if (gaps[gap].text)
      fputs(gaps[gap].text, out);
    else
      json_dump_callback(data, put_data, out, JSON_COMPACT | JSON_REAL_PRECISION(10));
    in += strlen(gaps[gap].name);
  }
  json_decref(data);
}
