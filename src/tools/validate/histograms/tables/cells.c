#include "tools/validate/histograms/tables/cells.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

enum { LINES_TO_LOOK_AT = 200, MOST_COLUMNS = 100000 };

static bool has_outside_quotes(const char *line, char delimiter) {
  bool is_quoted = false;
  for (const char *in = line; *in && *in != '\n'; in++) {
    if (*in == '"') is_quoted = !is_quoted;
    if (*in == delimiter && !is_quoted) return true;
  }
  return false;
}

// Skips spaces and empty lines.
static const char *skip_empty(const char *in) { return in + strspn(in, " \n"); }

static const char *next_line(const char *line) { return skip_empty(strchrnul(line, '\n')); }

static bool has_only_comments(const char *text) {
  for (const char *line = skip_empty(text); *line; line = next_line(line))
    if (*line != '#') return false;
  return true;
}

// Finds the first delimiter that at least half of the lines have. A comma is tried last, as it may be a
// decimal mark. Without any, the result is a space, which stands for any run of blanks.
static char find_delimiter(const char *text) {
  // If every line begins with '#', the lines are rows with names such as "#1".
  bool counts_comments = has_only_comments(text);
  for (const char *delimiter = "\t;|,"; *delimiter; delimiter++) {
    size_t lines = 0;
    size_t with_it = 0;
    for (const char *line = skip_empty(text); *line && lines < LINES_TO_LOOK_AT; line = next_line(line)) {
      if (*line == '#' && !counts_comments) continue;
      lines++;
      if (has_outside_quotes(line, *delimiter)) with_it++;
    }
    if (with_it && 2 * with_it >= lines) return *delimiter;
  }
  return ' ';
}

// The length in bytes of the space, no-break space or tab at `at`, or 0. A tab that is the delimiter is not a
// blank.
static size_t blank_length(const char *at, char delimiter) {
  if (text_starts_with(at, "\xC2\xA0")) return 2;
  return *at == ' ' || (*at == '\t' && delimiter != '\t');
}

static char *skip_blanks(char *in, char delimiter) {
  while (blank_length(in, delimiter)) in += blank_length(in, delimiter);
  return in;
}

struct cursor {
  char *in;
  char delimiter;
  unsigned line;
};

// Removes the blanks at both ends of a cell, and returns its new start.
static char *trim(char *cell) {
  char *start = skip_blanks(cell, ' ');
  char *end = start;
  for (char *at = start; *at; at = skip_blanks(end, ' ')) end = at + 1;
  *end = '\0';
  return start;
}

// Cuts out the next cell, and removes its quotes in place. Returns what ended it: the delimiter, '\n' or 0;
// or '"' if its quote is never closed.
static char cut_cell(struct cursor *cursor, char **cell) {
  char *start = skip_blanks(cursor->in, cursor->delimiter);
  char *in = start;
  char *out = start;
  if (*in == '"') {
    for (in++;; in++) {
      if (!*in) return '"';
      if (*in == '"') {
        in++;
        if (*in != '"') break; // two quotes stand for one
      }
      if (*in == '\n') cursor->line++;
      *out++ = *in;
    }
  }
  while (*in && *in != '\n' && *in != cursor->delimiter && !(cursor->delimiter == ' ' && *in == '\t'))
    *out++ = *in++;
  char ending = *in;
  cursor->in = in;
  if (ending) cursor->in++;
  *out = '\0';
  *cell = trim(start);
  return ending;
}

// Adds the cells of the next row to the sheet. Empty cells at the row's end do not count as its own.
static bool cut_row(struct cursor *cursor, struct sheet *sheet, struct row *row, struct error *error) {
  *row = (struct row){.line = cursor->line, .first = sheet->cells.count};
  cursor->line++;
  char ending = cursor->delimiter;
  while (ending && ending != '\n') {
    char *cell = NULL;
    ending = cut_cell(cursor, &cell);
    if (ending == '"') return error_set(error, "line %u opens a quote that is never closed", row->line);
    if (ending == cursor->delimiter) row->has_delimiter = true;
    *LIST_ADD(sheet->cells) = cell;
    if (*cell) row->count = sheet->cells.count - row->first;
  }
  if (row->count > MOST_COLUMNS)
    return error_set(error, "line %u has more than %d columns", row->line, MOST_COLUMNS);
  return true;
}

// A comment ends with its line, whatever quotes it holds.
static void cut_comment(struct cursor *cursor, struct sheet *sheet, row_list *comments) {
  char *line = strsep(&cursor->in, "\n");
  struct cursor own = {.in = line, .delimiter = cursor->delimiter, .line = cursor->line};
  cursor->line++;
  struct row row;
  if (cut_row(&own, sheet, &row, &(struct error){0})) *LIST_ADD(*comments) = row;
}

bool cells_cut(char *text, struct sheet *sheet, row_list *comments, char *delimiter, struct error *error) {
  struct cursor cursor = {.in = text, .delimiter = find_delimiter(text), .line = 1};
  // Excel reads and writes a first line such as "sep=;".
  if (!strncasecmp(text, "sep=", 4) && text[4] && text[5] == '\n')
    cursor = (struct cursor){.in = text + 6, .delimiter = text[4], .line = 2};
  *delimiter = cursor.delimiter;
  while (cursor.in && *cursor.in) {
    bool is_heading = *delimiter != ' ' && cursor.in[1] == *delimiter; // "#" heads a column of row numbers
    if (*cursor.in == '#' && !is_heading) {
      cut_comment(&cursor, sheet, comments);
      continue;
    }
    struct row row;
    if (!cut_row(&cursor, sheet, &row, error)) return false;
    if (row.count) *LIST_ADD(sheet->rows) = row;
  }
  return true;
}
