#include "inject/kernels/ptx/lines.h"

#include <stdlib.h>
#include <string.h>

// The key of `by_position`. An `inlined_at` names its line by this, and means the latest one there.
struct position {
  int64_t function;
  int64_t file;
  int64_t line;
  int64_t column;
};

// A .loc has no semicolon, so a number that is missing must not be taken from the next line.
static int64_t read_number_on_line(struct tokens *tokens) {
  int64_t number;
  if (tokens_starts_line(tokens) || !tokens_take_number(tokens, &number)) return 0;
  return number;
}

static struct position read_position(struct tokens *tokens, uint32_t function) {
  struct position position = {.function = function};
  position.file = read_number_on_line(tokens);
  position.line = read_number_on_line(tokens);
  position.column = read_number_on_line(tokens);
  return position;
}

// The form is: .loc position[, function_name label[+offset]][, inlined_at position]
uint32_t lines_read_position(struct lines *lines, struct tokens *tokens, uint32_t function) {
  struct position position = read_position(tokens, function);
  struct line line = {.file = position.file, .number = position.line, .function = function};
  while (tokens_take(tokens, ',')) {
    struct slice attribute = tokens_next(tokens);
    if (slice_is(attribute, "inlined_at")) {
      struct position caller = read_position(tokens, function);
      line.inlined_at = (uint32_t)(uintptr_t)table_get(&lines->by_position, &caller, sizeof caller);
    } else if (slice_is(attribute, "function_name")) {
      line.label = tokens_next(tokens);
      if (tokens_take(tokens, '+')) tokens_take_number(tokens, &line.label_offset);
    }
  }
  if (!lines->all.count) (void)LIST_ADD(lines->all); // line 0, which stands for none
  size_t index = lines->all.count;
  *LIST_ADD(lines->all) = line;
  *table_slot(&lines->by_position, &position, sizeof position) = (void *)index;
  return (uint32_t)index;
}

// The form is: .file number "path"[, time, size]
void lines_read_file(struct lines *lines, struct tokens *tokens) {
  int64_t file;
  if (!tokens_take_number(tokens, &file) || tokens->kind != TOKEN_STRING) return;
  void **slot = table_slot(&lines->files, &file, sizeof file);
  if (!*slot) *slot = NEW(struct slice);
  struct slice *path = *slot;
  *path = slice_inside(tokens_next(tokens));
  while (tokens_take(tokens, ',')) tokens_next(tokens);
}

static void add_label(struct lines *lines, struct slice label) {
  *table_slot(&lines->labels, label.text, label.length) = (void *)(lines->strings.count + 1);
}

// Only .debug_str is kept. It has labels and lists of bytes, and its own name is a label for its start.
bool lines_read_section(struct lines *lines, struct tokens *tokens) {
  struct slice section = tokens_next(tokens);
  bool is_kept = slice_is(section, ".debug_str");
  if (is_kept) add_label(lines, section);
  if (!tokens_take(tokens, '{')) return false;
  while (!tokens_ended(tokens) && !tokens_at(tokens, '}')) {
    struct slice token = tokens_next(tokens);
    if (!is_kept) continue;
    if (tokens_at(tokens, ':')) add_label(lines, token);
    int64_t byte;
    if (slice_number(token, &byte)) *LIST_ADD(lines->strings) = (char)byte;
  }
  return tokens_take(tokens, '}');
}

struct slice lines_path(const struct lines *lines, const struct line *line) {
  const struct slice *path = table_get(&lines->files, &line->file, sizeof line->file);
  if (!path) return (struct slice){"", 0};
  return *path;
}

struct slice lines_inlined_function(const struct lines *lines, const struct line *line) {
  static const struct slice unknown = {"", 0};
  if (!line->label.length) return unknown;
  size_t label = (size_t)table_get(&lines->labels, line->label.text, line->label.length);
  if (!label) return unknown;
  size_t start = label - 1 + (size_t)line->label_offset;
  if (start >= lines->strings.count) return unknown;
  const char *name = lines->strings.items + start;
  return (struct slice){name, strnlen(name, lines->strings.count - start)};
}

void lines_free(struct lines *lines) {
  free(lines->all.items);
  free(lines->strings.items);
  table_free(&lines->by_position, NULL);
  table_free(&lines->files, free);
  table_free(&lines->labels, NULL);
}
