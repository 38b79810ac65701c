// Tells the header and the data from titles, units, comments and footers. No standard says how these look, so
// each rule here goes by what some common writer does.
#include "tools/validate/histograms/tables/sheet.h"

#include "tools/validate/histograms/numbers.h"
#include "tools/validate/histograms/tables/cells.h"
#include "tools/validate/histograms/tables/headings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TITLE_ROWS = 30 };

const char *sheet_cell(const struct sheet *sheet, const struct row *row, size_t column) {
  return column < row->count ? sheet->cells.items[row->first + column] : "";
}

bool sheet_is_number(const char *cell) { return numbers_read(cell, '.', &(double){0}) != NOT_A_NUMBER; }

bool sheet_has_numbers_in(const struct sheet *sheet, size_t column) {
  size_t filled = 0;
  size_t numbers = 0;
  LIST_EACH (row, sheet->rows) {
    filled += *sheet_cell(sheet, row, column) != '\0';
    numbers += sheet_is_number(sheet_cell(sheet, row, column));
  }
  return filled && 2 * numbers >= filled;
}

// Whether a cell makes its row look like data. A heading such as "10GeV" does not, as long as the table has
// plain numbers.
static bool counts_as_number(const struct sheet *sheet, const char *cell) {
  struct quantity quantity;
  return numbers_read_quantity(cell, '.', &quantity) != NOT_A_NUMBER &&
         (!*quantity.unit || sheet->has_only_quantities);
}

static size_t count_numbers(const struct sheet *sheet, const struct row *row) {
  size_t count = 0;
  for (size_t column = 0; column < row->count; column++)
    count += counts_as_number(sheet, sheet_cell(sheet, row, column));
  return count;
}

// Whether most rows with numbers begin with a name.
static bool has_named_rows(const struct sheet *sheet) {
  size_t rows = 0;
  size_t named = 0;
  LIST_EACH (row, sheet->rows) {
    if (!count_numbers(sheet, row)) continue;
    rows++;
    named += !sheet_is_number(sheet_cell(sheet, row, 0));
  }
  return 2 * named > rows || !rows;
}

// The number of cells that most rows with numbers have, by Boyer and Moore's majority vote; 0 if there are no
// such rows. Without a majority it favours the later rows, which are past any title.
static size_t usual_width(const struct sheet *sheet) {
  size_t width = 0;
  size_t votes = 0;
  LIST_EACH (row, sheet->rows) {
    if (!count_numbers(sheet, row)) continue;
    if (!votes) width = row->count;
    if (row->count == width)
      votes++;
    else
      votes--;
  }
  return width;
}

static int by_line(const void *left, const void *right) {
  const struct row *a = left;
  const struct row *b = right;
  return (a->line > b->line) - (a->line < b->line);
}

// Turns a comment into a row, by removing its '#'. That may have been a cell of its own.
static struct row without_hash(struct sheet *sheet, struct row comment) {
  char **first = &sheet->cells.items[comment.first];
  *first += 1 + strspn(*first + 1, " \t");
  if (!**first) {
    comment.first++;
    comment.count--;
  }
  return comment;
}

// The last comment before the first row that has no numbers; or NULL. NumPy and gnuplot put the header there.
static const struct row *find_header_comment(const struct sheet *sheet, const row_list *comments,
                                             unsigned first_line) {
  const struct row *header = NULL;
  LIST_EACH (comment, *comments)
    if (comment->line < first_line && !count_numbers(sheet, comment)) header = comment;
  return header;
}

// Decides what each line that begins with '#' is. Rows may be named "#2", or "#eta" as ROOT writes Greek
// letters, or begin with a spreadsheet's "#N/A". Any other comment that has a row's form is set aside.
static void sort_out_comments(struct sheet *sheet, const row_list *comments) {
  if (!comments->count) return;
  size_t width = usual_width(sheet);
  bool has_names = has_named_rows(sheet);
  unsigned first_line = UINT32_MAX;
  if (sheet->rows.count) first_line = sheet->rows.items->line;
  const struct row *header = find_header_comment(sheet, comments, first_line);

  // The comments before the header's line are about the whole file.
  unsigned header_line = 0;
  if (sheet->rows.count && !count_numbers(sheet, sheet->rows.items))
    header_line = first_line;
  else if (header)
    header_line = header->line;

  LIST_EACH (comment, *comments) {
    if (comment->line < header_line || comment->count < width || !count_numbers(sheet, comment)) continue;
    const char *first = sheet_cell(sheet, comment, 0);
    bool is_name = first[1] && !isblank((unsigned char)first[1]) && first[1] != '#';
    bool is_spreadsheet_error = !fnmatch("#@(N/A|+([A-Z/0])[?!])", first, FNM_EXTMATCH);
    bool is_among_rows = comment->line > first_line;
    bool begins_like_a_row = is_spreadsheet_error || (has_names && is_name);
    if (begins_like_a_row && (!width || comment->count == width || is_among_rows))
      *LIST_ADD(sheet->rows) = *comment;
    else if ((first[1] && is_among_rows) || (is_name && comment->count == width))
      *LIST_ADD(sheet->asides[ASIDE_COMMENTS]) = *comment;
  }
  if (header) sheet->header = without_hash(sheet, *header);
  LIST_SORT(sheet->rows, by_line);
}

// Whether this is the row under the header, and has only units, such as "[cm]" or "GeV".
static bool is_units(const struct sheet *sheet, const struct row *row, bool has_names) {
  enum { LONGEST_UNIT = 4 };
  if (row == sheet->rows.items || sheet->header.line != row[-1].line || count_numbers(sheet, row))
    return false;
  if (has_names && isalnum((unsigned char)*sheet_cell(sheet, row, 0))) return false;
  for (size_t column = 0; column < row->count; column++) {
    const char *cell = sheet_cell(sheet, row, column);
    if (strlen(cell) > LONGEST_UNIT && *cell != '[' && *cell != '(') return false;
  }
  return true;
}

// Whether a cell of the row is a heading for the bins' contents, such as "count".
static bool names_contents(const struct sheet *sheet, const struct row *row) {
  for (size_t column = 0; column < row->count; column++) {
    enum heading meaning = heading_meaning(sheet_cell(sheet, row, column));
    if (meaning == HEADING_VALUE || meaning == HEADING_PASSED || meaning == HEADING_MEASURE) return true;
  }
  return false;
}

// Sets the sheet's header, and returns the index of the first row of data. The rows before the header are a
// title. A row that could be data is never skipped.
static size_t find_data(struct sheet *sheet, size_t width, bool has_names) {
  // The first row under the header that could be data. It is data unless another header follows.
  size_t candidate = SIZE_MAX;
  for (size_t i = 0; i < sheet->rows.count && i < MOST_TITLE_ROWS; i++) {
    const struct row *row = &sheet->rows.items[i];
    size_t numbers = count_numbers(sheet, row);
    bool has_header = sheet->header.count >= width;
    if (is_units(sheet, row, has_names)) continue;
    // A row of data may have a word for its number, as "barrel,failed" has under "layer,count".
    bool lacks_its_number = has_names && sheet->header.count == width &&
                            names_contents(sheet, &sheet->header) && !names_contents(sheet, row);
    if (!numbers && row->count >= width && !(has_header && lacks_its_number)) {
      sheet->header = *row;
      candidate = SIZE_MAX;
      continue;
    }
    bool could_be_data = numbers || (has_names && row->has_delimiter);
    if (has_header && candidate == SIZE_MAX && could_be_data) candidate = i;
    bool is_data =
        numbers && (row->count >= width || numbers == row->count || (has_header && row->count > 2));
    if (is_data) return has_header ? candidate : i;
  }
  if (candidate == SIZE_MAX) return 0;
  return candidate;
}

static bool is_same_row(const struct sheet *sheet, const struct row *a, const struct row *b) {
  for (size_t column = 0; column < a->count; column++)
    if (strcmp(sheet_cell(sheet, a, column), sheet_cell(sheet, b, column)) != 0) return false;
  return a->count == b->count;
}

// Sets aside the rows before the data, which begins at the index `first`. A title is kept only if it has a
// number or is as wide as a row. Other titles say who wrote the file and when, which differs from run to run.
static void set_top_aside(struct sheet *sheet, size_t first) {
  for (const struct row *row = sheet->rows.items; row < sheet->rows.items + first; row++) {
    if (sheet->header.count && row->line > sheet->header.line)
      *LIST_ADD(sheet->asides[ASIDE_UNITS]) = *row;
    else if (row->line != sheet->header.line && (count_numbers(sheet, row) || row->count >= sheet->width))
      *LIST_ADD(sheet->asides[ASIDE_TITLE]) = *row;
  }
  // Straight under a row as wide as itself, what is taken for the header may be a row of text.
  row_list *title = &sheet->asides[ASIDE_TITLE];
  if (!title->count || names_contents(sheet, &sheet->header)) return;
  const struct row *last = &title->items[title->count - 1];
  if (last->line + 1 == sheet->header.line && last->count >= sheet->width) *LIST_ADD(*title) = sheet->header;
}

// Whether a row at the end is a remark. Among named rows, "endcap," is not one: it is a bin whose value is
// missing.
static bool is_footer(const struct sheet *sheet, const struct row *row, bool has_names) {
  if (sheet->width == 1 || row->count != 1 || count_numbers(sheet, row)) return false;
  bool stands_apart = row > sheet->rows.items && row->line > row[-1].line + 1;
  return !has_names || !row->has_delimiter || stands_apart || strstr(sheet_cell(sheet, row, 0), ": ");
}

// Leaves the rows from `first` on, without a header that is repeated or remarks at the end.
static void keep_data(struct sheet *sheet, size_t first, bool has_names) {
  set_top_aside(sheet, first);
  size_t kept = 0;
  for (size_t i = first; i < sheet->rows.count; i++)
    if (!is_same_row(sheet, &sheet->rows.items[i], &sheet->header))
      sheet->rows.items[kept++] = sheet->rows.items[i];
  while (kept && is_footer(sheet, &sheet->rows.items[kept - 1], has_names)) {
    kept--;
    *LIST_ADD(sheet->asides[ASIDE_FOOTER]) = sheet->rows.items[kept];
  }
  sheet->rows.count = kept;
}

// Whether a column has numbers both with and without a point, such as 12 and 1.234.
static bool mixes_points(const struct sheet *sheet) {
  for (size_t column = 0; column < sheet->width; column++) {
    bool with_point = false;
    bool without_point = false;
    LIST_EACH (row, sheet->rows) {
      const char *cell = sheet_cell(sheet, row, column);
      if (!sheet_is_number(cell)) continue;
      if (strchr(cell, '.'))
        with_point = true;
      else
        without_point = true;
    }
    if (with_point && without_point) return true;
  }
  return false;
}

// The decimal mark that the cells show, or 0 if it is unclear. Programs mean a fraction by 1.234, but
// spreadsheets that separate cells by semicolons or tabs may mean thousands.
static char find_mark(const struct sheet *sheet, char delimiter) {
  bool has_point = false;
  bool has_comma = false;
  bool has_any_comma = false;
  LIST_EACH (row, sheet->rows)
    for (size_t column = 0; column < row->count; column++) {
      const char *cell = sheet_cell(sheet, row, column);
      char decimal_mark = numbers_mark(cell);
      has_point |= decimal_mark == '.';
      has_comma |= decimal_mark == ',';
      has_any_comma |= strchr(cell, ',') && sheet_is_number(cell);
    }
  if (has_point && !has_comma) return '.';
  if (has_comma && !has_point) return ',';
  if (delimiter == ';' || has_any_comma) return 0;
  if (delimiter == '\t' && mixes_points(sheet)) return 0;
  return '.';
}

static bool holds_index(const char *cell, size_t count) {
  char *end;
  return strtoul(cell, &end, 10) == count && end > cell && !*end;
}

// Removes what pandas adds to a bare array: a header of 0, 1 and so on, and by default a first column of row
// numbers.
static void drop_numbering(struct sheet *sheet) {
  const struct row *first = sheet->rows.items;
  bool is_numbered = sheet->rows.count > 1 && !*sheet_cell(sheet, first, 0);
  for (size_t i = 1; is_numbered && i < first->count; i++)
    is_numbered = holds_index(sheet_cell(sheet, first, i), i - 1);
  if (!is_numbered) return;
  sheet->rows.count--;
  memmove(sheet->rows.items, first + 1, sheet->rows.count * sizeof *first);
  LIST_EACH (row, sheet->rows)
    if (row->count < 2 || !holds_index(sheet_cell(sheet, row, 0), (size_t)(row - sheet->rows.items))) return;
  LIST_EACH (row, sheet->rows) {
    row->first++;
    row->count--;
  }
}

bool sheet_read(char *text, char decimal_mark, struct sheet *sheet, struct error *error) {
  *sheet = (struct sheet){0};
  char delimiter;
  row_list comments = {0};
  bool is_cut = cells_cut(text, sheet, &comments, &delimiter, error);
  if (is_cut) {
    sheet->has_only_quantities = !usual_width(sheet);
    sort_out_comments(sheet, &comments);
  }
  free(comments.items);
  if (!is_cut) return false;
  drop_numbering(sheet);
  size_t width = usual_width(sheet);
  if (!sheet->rows.count) return error_set(error, "it is empty");
  if (!width) return error_set(error, "it has no rows with numbers");
  bool has_names = has_named_rows(sheet);
  size_t first = find_data(sheet, width, has_names);
  // A comment before the rows is their header only if it has a cell for each column.
  bool is_remark = sheet->header.line < sheet->rows.items->line && sheet->header.count != width;
  if (is_remark) sheet->header = (struct row){0};
  sheet->width = sheet->header.count;
  if (!sheet->width) sheet->width = width;
  keep_data(sheet, first, has_names);
  LIST_EACH (row, sheet->rows)
    if (row->count > sheet->width)
      return error_set(error, "line %u has %zu cells where the %s %zu; quote a cell that holds the delimiter",
                       row->line, row->count, sheet->header.count ? "header has" : "others have",
                       sheet->width);
  sheet->decimal_mark = decimal_mark;
  if (!decimal_mark) sheet->decimal_mark = find_mark(sheet, delimiter);
  return true;
}

void sheet_free(struct sheet *sheet) {
  free(sheet->cells.items);
  free(sheet->rows.items);
  for (enum aside aside = 0; aside < ASIDE_COUNT; aside++) free(sheet->asides[aside].items);
}
