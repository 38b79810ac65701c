#include "histograms/sheet.h"

#include "base/text.h"
#include "histograms/numbers.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LINES_TO_LOOK_AT = 200, MOST_TITLE_ROWS = 30, MOST_COLUMNS = 100000 };

static bool has_outside_quotes(const char *line, char delimiter) {
  for (bool is_quoted = false; *line && *line != '\n'; line++) {
    is_quoted ^= *line == '"';
    if (*line == delimiter && !is_quoted) return true;
  }
  return false;
}

// A comma comes last, as it may be a decimal mark. A space stands for any run of blanks.
static char find_delimiter(const char *text) {
  for (const char *delimiter = "\t;|,"; *delimiter; delimiter++) {
    size_t lines = 0, with = 0;
    for (const char *in = text; *(in += strspn(in, " \n")) && lines < LINES_TO_LOOK_AT;
         in += strcspn(in, "\n")) {
      lines += *in != '#';
      with += *in != '#' && has_outside_quotes(in, *delimiter);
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
  *row = (struct row){cursor->line++, sheet->cells.count, 0};
  for (char ending = cursor->delimiter, *cell; ending && ending != '\n';) {
    ending = cut_cell(cursor, &cell);
    if (ending == '"') return error_set(error, "line %u opens a quote that is never closed", row->line);
    *LIST_ADD(sheet->cells) = cell;
    if (*cell) row->count = sheet->cells.count - row->first;
  }
  return row->count <= MOST_COLUMNS ||
         error_set(error, "line %u has more than %d columns", row->line, MOST_COLUMNS);
}

// ROOT writes Greek letters as #eta. Among rows that begin with names, such a one is no comment.
static bool is_named_row(const struct sheet *sheet, const char *line, char delimiter) {
  if (!sheet->rows.count || delimiter == ' ' || !isalpha((unsigned char)line[1])) return false;
  const struct row *last = &sheet->rows.items[sheet->rows.count - 1];
  size_t cells = 1, quotes = 0;
  bool has_number = false;
  for (const char *in = line; *in && *in != '\n'; in++) {
    quotes += *in == '"';
    cells += *in == delimiter;
    has_number |= *in == delimiter && isdigit((unsigned char)in[1 + strspn(in + 1, " \"-")]);
  }
  return has_number && quotes % 2 == 0 && cells >= last->count &&
         !sheet_is_number(sheet_cell(sheet, last, 0));
}

// NumPy and gnuplot put the header in a comment, so the last one before the rows is kept as that.
static bool cut_rows(char *text, struct sheet *sheet, char *delimiter, struct error *error) {
  bool names_delimiter = !strncasecmp(text, "sep=", 4) && text[4] && text[5] == '\n';
  *delimiter = (char)(names_delimiter ? text[4] : find_delimiter(text));
  struct cursor cursor = {text + (names_delimiter ? 6 : 0), *delimiter, 1 + names_delimiter};
  while (*cursor.in) {
    size_t length = strcspn(cursor.in, "\n");
    bool is_comment = *cursor.in == '#' && cursor.in[1] != (*delimiter == ' ' ? '#' : *delimiter) &&
                      !is_named_row(sheet, cursor.in, *delimiter);
    struct row row;
    if (is_comment && (sheet->rows.count || memchr(cursor.in, '"', length))) {
      cursor.in += length + (cursor.in[length] != '\0');
      cursor.line++;
      continue;
    }
    cursor.in += is_comment;
    if (!cut_row(&cursor, sheet, &row, error)) return false;
    if (row.count) *(is_comment ? &sheet->header : LIST_ADD(sheet->rows)) = row;
  }
  return true;
}

const char *sheet_cell(const struct sheet *sheet, const struct row *row, size_t column) {
  return column < row->count ? sheet->cells.items[row->first + column] : "";
}

bool sheet_is_number(const char *cell) { return numbers_read(cell, '.', &(double){0}) != NOT_A_NUMBER; }

static size_t count_numbers(const struct sheet *sheet, const struct row *row) {
  size_t count = 0;
  for (size_t column = 0; column < row->count; column++)
    count += sheet_is_number(sheet_cell(sheet, row, column));
  return count;
}

// That of the later rows with numbers, which are past any title.
static size_t usual_width(const struct sheet *sheet) {
  size_t width = 0, votes = 0;
  LIST_EACH (row, sheet->rows) {
    if (!count_numbers(sheet, row)) continue;
    if (!votes) width = row->count;
    votes += row->count == width ? 1 : -1;
  }
  return width;
}

// A row under the header that has only units, such as "[cm]" or "GeV".
static bool is_units(const struct sheet *sheet, const struct row *row) {
  enum { LONGEST_UNIT = 4 };
  bool is = row > sheet->rows.items && sheet->header.line == row[-1].line;
  for (size_t column = 0; column < row->count; column++) {
    const char *cell = sheet_cell(sheet, row, column);
    is &= strlen(cell) <= LONGEST_UNIT || *cell == '[' || *cell == '(';
  }
  return is;
}

// Rows before the header are a title. One that could be data is never passed over.
static size_t find_data(struct sheet *sheet, size_t width) {
  size_t short_row = SIZE_MAX; // the first under the header: data, unless another header follows
  for (size_t i = 0; i < sheet->rows.count && i < MOST_TITLE_ROWS; i++) {
    const struct row *row = &sheet->rows.items[i];
    size_t numbers = count_numbers(sheet, row);
    if (!numbers && row->count >= width && !is_units(sheet, row)) sheet->header = *row, short_row = SIZE_MAX;
    if (!numbers) continue;
    bool has_header = sheet->header.count >= width && !count_numbers(sheet, &sheet->header);
    if (has_header && short_row == SIZE_MAX) short_row = i;
    if (row->count >= width || numbers == row->count || (has_header && row->count > 2))
      return has_header ? short_row : i;
  }
  return short_row == SIZE_MAX ? 0 : short_row;
}

static bool is_same_row(const struct sheet *sheet, const struct row *a, const struct row *b) {
  for (size_t column = 0; column < a->count; column++)
    if (strcmp(sheet_cell(sheet, a, column), sheet_cell(sheet, b, column)) != 0) return false;
  return a->count == b->count;
}

// Drops titles, a header that is repeated, and remarks at the end.
static void keep_data(struct sheet *sheet, size_t first) {
  size_t kept = 0;
  for (size_t i = first; i < sheet->rows.count; i++)
    if (!is_same_row(sheet, &sheet->rows.items[i], &sheet->header))
      sheet->rows.items[kept++] = sheet->rows.items[i];
  while (sheet->width > 1 && kept && sheet->rows.items[kept - 1].count == 1 &&
         !count_numbers(sheet, &sheet->rows.items[kept - 1]))
    kept--;
  sheet->rows.count = kept;
}

// Whether a column has both 12 and 1.234.
static bool mixes_points(const struct sheet *sheet) {
  for (size_t column = 0; column < sheet->width; column++) {
    bool has[2] = {false, false};
    LIST_EACH (row, sheet->rows)
      has[strchr(sheet_cell(sheet, row, column), '.') != NULL] |=
          sheet_is_number(sheet_cell(sheet, row, column));
    if (has[0] && has[1]) return true;
  }
  return false;
}

// Programs mean a fraction by 1.234. Spreadsheets that part cells by semicolons or tabs may mean thousands.
static char find_mark(const struct sheet *sheet, char delimiter) {
  bool has_point = false, has_comma = false, has_any_comma = false;
  LIST_EACH (row, sheet->rows)
    for (size_t column = 0; column < row->count; column++) {
      const char *cell = sheet_cell(sheet, row, column);
      char mark = numbers_mark(cell);
      has_point |= mark == '.';
      has_comma |= mark == ',';
      has_any_comma |= strchr(cell, ',') && sheet_is_number(cell);
    }
  if (has_point != has_comma) return has_point ? '.' : ',';
  return delimiter == ';' || has_any_comma || (delimiter == '\t' && mixes_points(sheet)) ? 0 : '.';
}

static bool is_count(const char *cell, size_t count) {
  char *end;
  return strtoul(cell, &end, 10) == count && end > cell && !*end;
}

// pandas heads nameless columns with 0, 1 and so on, and by default numbers the rows too.
static void drop_numbering(struct sheet *sheet) {
  const struct row *first = sheet->rows.items;
  bool is_numbered = sheet->rows.count > 1 && !*sheet_cell(sheet, first, 0);
  for (size_t i = 1; is_numbered && i < first->count; i++)
    is_numbered = is_count(sheet_cell(sheet, first, i), i - 1);
  if (!is_numbered) return;
  memmove(sheet->rows.items, first + 1, --sheet->rows.count * sizeof *first);
  LIST_EACH (row, sheet->rows)
    if (row->count < 2 || !is_count(sheet_cell(sheet, row, 0), (size_t)(row - sheet->rows.items))) return;
  LIST_EACH (row, sheet->rows) row->first++, row->count--;
}

bool sheet_read(char *text, char mark, struct sheet *sheet, struct error *error) {
  *sheet = (struct sheet){0};
  char delimiter;
  if (!cut_rows(text, sheet, &delimiter, error)) return false;
  drop_numbering(sheet);
  size_t width = usual_width(sheet);
  if (!width) return error_set(error, sheet->rows.count ? "it has no rows with numbers" : "it is empty");
  size_t first = find_data(sheet, width);
  bool is_remark = sheet->header.line < sheet->rows.items->line && sheet->header.count != width;
  if (is_remark || count_numbers(sheet, &sheet->header)) sheet->header = (struct row){0};
  sheet->width = sheet->header.count ? sheet->header.count : width;
  keep_data(sheet, first);
  LIST_EACH (row, sheet->rows)
    if (row->count > sheet->width)
      return error_set(error, "line %u has %zu cells where the %s %zu; quote a cell that holds the delimiter",
                       row->line, row->count, sheet->header.count ? "header has" : "others have",
                       sheet->width);
  sheet->mark = (char)(mark ? mark : find_mark(sheet, delimiter));
  return true;
}

void sheet_free(struct sheet *sheet) {
  free(sheet->cells.items);
  free(sheet->rows.items);
}
