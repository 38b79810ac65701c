#include "analyse/symbols/sources.h"

#include "base/memory.h"
#include "base/rangemap.h"
#include "base/text.h"
#include "base/text_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FILE_LIMIT = 32 * 1000 * 1000, LINE_LIMIT = 200 };

struct source {
  bool was_read;
  char *content;
  LIST(char *) lines;   // each points into `content`
  struct rangemap kept; // the lines that a recording has, by number
};

static struct source *source_of(struct sources *sources, const char *path) {
  void **slot = table_slot(&sources->files, path, strlen(path));
  if (!*slot) *slot = NEW(struct source);
  return *slot;
}

void sources_keep(struct sources *sources, const char *path, uint64_t line, const char *text) {
  struct source *source = source_of(sources, path);
  if (!rangemap_get(&source->kept, line)) rangemap_put(&source->kept, line, text_copy(text));
}

// Ends a long line with "...", between two UTF-8 characters.
static void shorten_in_place(char *line) {
  if (strlen(line) <= LINE_LIMIT + strlen("...")) return;
  size_t length = LINE_LIMIT;
  while (length > LINE_LIMIT - 3 && (line[length] & 0xC0) == 0x80) length--;
  memcpy(line + length, "...", sizeof "...");
}

// Reads the file once. Only a regular file is opened, because a pipe of that name would block.
static void read_lines(struct source *source, const char *path) {
  struct stat status;
  source->was_read = true;
  if (!stat(path, &status) && S_ISREG(status.st_mode))
    source->content = text_file_read(path, FILE_LIMIT, &(struct error){0});
  char *rest = source->content;
  while (rest && *rest) {
    char *line = strsep(&rest, "\n");
    shorten_in_place(line);
    *LIST_ADD(source->lines) = line;
  }
}

const char *sources_line(struct sources *sources, const char *path, uint64_t line) {
  struct source *source = source_of(sources, path);
  if (source->kept.count) return rangemap_get(&source->kept, line);
  if (!source->was_read) read_lines(source, path);
  if (!line || line > source->lines.count) return NULL;
  return source->lines.items[line - 1];
}

static void free_source(void *each) {
  struct source *source = each;
  free(source->content);
  free(source->lines.items);
  rangemap_free(&source->kept, free);
  free(source);
}

void sources_free(struct sources *sources) {
  table_free(&sources->files, free_source);
  table_free(&sources->names, NULL);
}
