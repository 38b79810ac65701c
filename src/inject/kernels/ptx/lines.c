#include "inject/kernels/ptx/lines.h"

#include <stdlib.h>
#include <string.h>

// A function, a file, a line and a column.
static void **read_position(struct lines *lines, struct tokens *tokens, int64_t position[4]) {
  for (size_t i = 1; i < 4; i++)
    if (tokens->starts_line || !tokens_take_number(tokens, &position[i])) position[i] = 0;
  return table_slot(&lines->by_position, position, 4 * sizeof *position);
}

uint32_t lines_read_position(struct lines *lines, struct tokens *tokens, uint32_t function) {
  int64_t position[4] = {function};
  void **latest = read_position(lines, tokens, position);
  struct line line = {.file = position[1], .number = position[2], .function = function};
  while (tokens_take(tokens, ',')) {
    struct slice attribute = tokens_next(tokens);
    if (slice_is(attribute, "inlined_at")) {
      line.inlined_at = (uint32_t)(uintptr_t)*read_position(lines, tokens, position);
    } else if (slice_is(attribute, "function_name")) {
      line.label = tokens_next(tokens);
      if (tokens_take(tokens, '+')) tokens_take_number(tokens, &line.label_offset);
    }
  }
  if (!lines->all.count) (void)LIST_ADD(lines->all);
  *latest = (void *)lines->all.count;
  *LIST_ADD(lines->all) = line;
  return (uint32_t)(lines->all.count - 1);
}

void lines_read_file(struct lines *lines, struct tokens *tokens) {
  int64_t file;
  if (!tokens_take_number(tokens, &file) || tokens->kind != TOKEN_STRING) return;
  struct slice quoted = tokens_next(tokens);
  void **slot = table_slot(&lines->files, &file, sizeof file);
  if (!*slot) *slot = NEW(struct slice);
  *(struct slice *)*slot = (struct slice){quoted.text + 1, quoted.length - 2};
  while (tokens_take(tokens, ',')) tokens_next(tokens); // its time and size
}

static void add_label(struct lines *lines, struct slice label) {
  *table_slot(&lines->labels, label.text, label.length) = (void *)(lines->strings.count + 1);
}

bool lines_read_section(struct lines *lines, struct tokens *tokens) {
  struct slice section = tokens_next(tokens);
  bool has_names = slice_is(section, ".debug_str");
  if (has_names) add_label(lines, section);
  if (!tokens_take(tokens, '{')) return false;
  while (!tokens_ended(tokens) && !tokens_at(tokens, '}')) {
    struct slice token = tokens_next(tokens);
    int64_t byte;
    if (has_names && tokens_at(tokens, ':')) add_label(lines, token);
    if (has_names && slice_number(token, &byte)) *LIST_ADD(lines->strings) = (char)byte;
  }
  return tokens_take(tokens, '}');
}

struct slice lines_path(const struct lines *lines, const struct line *line) {
  const struct slice *path = table_get(&lines->files, &line->file, sizeof line->file);
  return path ? *path : (struct slice){"", 0};
}

struct slice lines_inlined_function(const struct lines *lines, const struct line *line) {
  size_t label =
      line->label.length ? (size_t)table_get(&lines->labels, line->label.text, line->label.length) : 0;
  size_t start = label - 1 + (size_t)line->label_offset;
  if (!label || start >= lines->strings.count) return (struct slice){"", 0};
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
