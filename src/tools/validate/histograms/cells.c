#include "tools/validate/histograms/cells.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

enum { LINES_TO_LOOK_AT = 200, MOST_COLUMNS = 100000 };

static bool has_outside_quotes(const char *line, char delimiter) {
  for (bool is_quoted = false; *line && *line != '\n'; line++) {
    is_quoted ^= *line == '"';
    if (*line == delimiter && !is_quoted) return true;
  }
  return false;
}

static bool has_only_comments(const char *text) {
  for (const char *in = text; *(in += strspn(in, " \n")); in += strcspn(in, "\n"))
    if (*in != '#') return false;
  return true;
}

// A comma comes last, as it may be a decimal mark. A space stands for any run of blanks.
static char find_delimiter(const char *text) {
  bool counts_comments = has_only_comments(text); // then they are rows with names such as "#1"
  for (const char *delimiter = "\t;|,"; *delimiter; delimiter++) {
    size_t lines = 0, with = 0;
    for (const char *in = text; *(in += strspn(in, " \n")) && lines < LINES_TO_LOOK_AT;
         in += strcspn(in, "\n")) {
      if (*in == '#' && !counts_comments) continue;
      lines++;
      with += has_outside_quotes(in, *delimiter);
    }
    if (2 * with >= lines && with) return *delimiter;
  }
  return ' ';
}

static size_t blank_length(const char *at, char delimiter) {
  if (text_starts_with(at, "\xC2\xA0")) return 2;
  return *at == ' ' || (*at == '\t' && delimiter != '\t');
}

static char *skip_blanks(char *in, char delimiter) {
  while (blank_length(in, delimiter)) in += blank_length(in, delimiter);
  return in;
}

struct cursor {
  char *in, delimiter;
  unsigned line;
};

// Gives what ended the cell: the delimiter, '\n' or 0; or '"' if its quote is never closed.
static char cut_cell(struct cursor *cursor, char **cell) {
  char *in = skip_blanks(cursor->in, cursor->delimiter), *out = *cell = in;
  if (*in == '"') {
    for (in++; *in != '"' || *++in == '"'; *out++ = *in++) {
      if (!*in) return '"';
      cursor->line += *in == '\n';
    }
  }
  while (*in && *in != '\n' && *in != cursor->delimiter && !(cursor->delimiter == ' ' && *in == '\t'))
    *out++ = *in++;
  char ending = *in;
  cursor->in = in + (ending != '\0');
  *out = '\0';
  char *end = *cell = skip_blanks(*cell, ' ');
  for (char *at = end; *(at = skip_blanks(at, ' ')); end = ++at) continue;
  *end = '\0';
  return ending;
}

static bool cut_row(struct cursor *cursor, struct sheet *sheet, struct row *row, struct error *error) {
  *row = (struct row){cursor->line++, sheet->cells.count, 0, false};
  for (char ending = cursor->delimiter, *cell; ending && ending != '\n';) {
    ending = cut_cell(cursor, &cell);
    if (ending == '"') return error_set(error, "line %u opens a quote that is never closed", row->line);
    row->has_delimiter |= ending == cursor->delimiter;
    *LIST_ADD(sheet->cells) = cell;
    if (*cell) row->count = sheet->cells.count - row->first;
  }
  return row->count <= MOST_COLUMNS ||
         error_set(error, "line %u has more than %d columns", row->line, MOST_COLUMNS);
}

// A comment ends with its line, whatever quotes it holds.
static void cut_comment(struct cursor *cursor, struct sheet *sheet, row_list *comments) {
  struct cursor own = {strsep(&cursor->in, "\n"), cursor->delimiter, cursor->line++};
  struct row row;
  if (cut_row(&own, sheet, &row, &(struct error){0})) *LIST_ADD(*comments) = row;
}

bool cells_cut(char *text, struct sheet *sheet, row_list *comments, char *delimiter, struct error *error) {
  struct cursor cursor = {text, find_delimiter(text), 1};
  if (!strncasecmp(text, "sep=", 4) && text[4] && text[5] == '\n')
    cursor = (struct cursor){text + 6, text[4], 2};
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
