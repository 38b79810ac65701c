#include "tools/validate/histograms/tables/columns.h"

#include "base/text.h"
#include "tools/validate/histograms/numbers.h"
#include "tools/validate/histograms/tables/headings.h"

#include <stdlib.h>
#include <string.h>

// The words by which the headings of a bin's lower and upper edge differ.
static const char *const edge_words[][2] = {
    {"lower", "upper"}, {"low", "high"}, {"low", "up"},    {"lo", "hi"},      {"min", "max"},
    {"left", "right"},  {"from", "to"},  {"start", "end"}, {"start", "stop"}, {"begin", "end"}};

struct column {
  char *key;
  enum heading heading;
  bool is_taken;    // it has been given its role, or needs none
  bool is_numeric;  // most of its cells are plain numbers
  bool is_measured; // it is numeric, or all its cells are numbers with an uncertainty or with one and the
                    // same unit
  bool is_empty;
};

// The state of columns_find. `all` has an entry for each column of the sheet.
struct survey {
  const struct sheet *sheet;
  struct column *all;
  struct columns *found;
};

// Whether every filled cell of the column is a number, and all have the same unit or none.
static bool has_quantities(const struct sheet *sheet, size_t index) {
  const char *unit = NULL;
  LIST_EACH (row, sheet->rows) {
    const char *cell = sheet_cell(sheet, row, index);
    struct quantity quantity;
    if (!*cell) continue;
    if (numbers_read_quantity(cell, '.', &quantity) == NOT_A_NUMBER) return false;
    if (unit && strcmp(unit, quantity.unit) != 0) return false;
    unit = quantity.unit;
  }
  return true;
}

// Finds what a column's own heading and cells show, before any column has a role.
static struct column describe(const struct sheet *sheet, size_t index) {
  const char *heading = sheet_cell(sheet, &sheet->header, index);
  struct column column = {.key = heading_key(heading), .heading = heading_meaning(heading), .is_empty = true};
  LIST_EACH (row, sheet->rows) column.is_empty &= !*sheet_cell(sheet, row, index);
  column.is_numeric = sheet_has_numbers_in(sheet, index);
  column.is_measured = column.is_numeric || has_quantities(sheet, index);
  // pandas writes NaN as an empty cell, so an empty column counts if it could have held results.
  bool holds_no_results = !*heading || column.heading == HEADING_NAME || column.heading == HEADING_BIN ||
                          column.heading == HEADING_REMARK;
  column.is_taken = column.is_empty && holds_no_results;
  return column;
}

// The first column with such a heading that has no role yet, or NO_COLUMN.
static size_t find_heading(const struct survey *survey, enum heading heading) {
  for (size_t i = 0; i < survey->sheet->width; i++)
    if (survey->all[i].heading == heading && !survey->all[i].is_taken) return i;
  return NO_COLUMN;
}

static size_t take_heading(struct survey *survey, enum heading heading) {
  size_t index = find_heading(survey, heading);
  if (index != NO_COLUMN) survey->all[index].is_taken = true;
  return index;
}

static bool is_unknown(const struct column *column) {
  return column->heading == HEADING_UNKNOWN && !column->is_taken && !column->is_empty;
}

static bool could_be_axis(const struct column *column) {
  return is_unknown(column) || (column->heading == HEADING_BIN && !column->is_taken);
}

static char *heading_of(const struct survey *survey, size_t index) {
  const char *heading = sheet_cell(survey->sheet, &survey->sheet->header, index);
  if (*heading) return text_copy(heading);
  return text_format("column %zu", index + 1);
}

static void add_axis(struct survey *survey, size_t low, size_t high, char *title) {
  survey->all[low].is_taken = true;
  survey->all[high].is_taken = true;
  *LIST_ADD(survey->found->axes) = (struct axis_columns){.low = low, .high = high, .title = title};
}

static size_t find_unknown_with_key(const struct survey *survey, const char *key) {
  for (size_t i = 0; i < survey->sheet->width; i++)
    if (is_unknown(&survey->all[i]) && !strcmp(survey->all[i].key, key)) return i;
  return NO_COLUMN;
}

// Adds an axis if the column `low` holds lower edges and another holds the upper ones, as pt_low and pt_high
// do. What stands before the edge's word is the axis's title.
static void pair_edges(struct survey *survey, size_t low) {
  if (!is_unknown(&survey->all[low])) return;
  const char *key = survey->all[low].key;
  for (size_t word = 0; word < COUNT_OF(edge_words); word++) {
    const char *lower = edge_words[word][0];
    const char *upper = edge_words[word][1];
    for (const char *at = strstr(key, lower); at; at = strstr(at + 1, lower)) {
      int before = (int)(at - key);
      char *wanted = text_format("%.*s%s%s", before, key, upper, at + strlen(lower));
      size_t high = find_unknown_with_key(survey, wanted);
      free(wanted);
      if (high == NO_COLUMN) continue;
      add_axis(survey, low, high, before ? text_format("%.*s", before, key) : NULL);
      return;
    }
  }
}

// Whether each row's second cell is the next row's first.
static bool begins_with_edges(const struct sheet *sheet) {
  for (size_t i = 1; i < sheet->rows.count; i++)
    if (strcmp(sheet_cell(sheet, &sheet->rows.items[i - 1], 1),
               sheet_cell(sheet, &sheet->rows.items[i], 0)) != 0)
      return false;
  return sheet->width > 2 && sheet->rows.count > 1;
}

// Whether a table without a header is a matrix of contents. If its first column held the bins' centres, it
// would be in order.
static bool is_matrix(const struct sheet *sheet) {
  bool rises = true;
  bool falls = true;
  double before = 0;
  double number;
  LIST_EACH (row, sheet->rows) {
    if (numbers_read(sheet_cell(sheet, row, 0), sheet->decimal_mark, &number) == NOT_A_NUMBER) return false;
    if (row > sheet->rows.items) {
      rises &= number > before;
      falls &= number < before;
    }
    before = number;
  }
  return sheet->width > 3 && !rises && !falls;
}

static size_t count_possible_axes(const struct survey *survey, size_t end) {
  size_t count = 0;
  for (size_t i = 0; i < end; i++) count += could_be_axis(&survey->all[i]);
  return count;
}

// Whether the first column is the row numbers that pandas writes, without a heading, and should be ignored.
// They serve as the axis if no other column can. `values` is the column of the contents, or NO_COLUMN.
static bool begins_with_row_numbers(const struct survey *survey, size_t values) {
  const struct sheet *sheet = survey->sheet;
  if (!sheet->header.count || *survey->all->key) return false;
  size_t others = 0;
  LIST_EACH (row, sheet->rows) {
    const char *cell = sheet_cell(sheet, row, 0);
    others += cell[strspn(cell, "0123456789")] != '\0';
  }
  bool has_totals = others == 1 && sheet->rows.count > 2 &&
                    !sheet_is_number(sheet_cell(sheet, &sheet->rows.items[sheet->rows.count - 1], 0));
  if (others && !has_totals) return false;
  if (survey->found->axes.count) return true;
  if (values == NO_COLUMN) values = sheet->width - 1;
  return count_possible_axes(survey, values) > 1;
}

// Whether a column says where a bin is. The columns before the values do. If no heading shows which column
// has the values, only the first can be an axis, and only if another is left for the values.
static bool is_axis(const struct survey *survey, size_t index, size_t values) {
  const struct column *column = &survey->all[index];
  bool is_first = !survey->found->axes.count;
  if (column->heading == HEADING_BIN) return true;
  if (values != NO_COLUMN)
    return index < values && (column->is_numeric || (is_first && count_possible_axes(survey, values) == 1));
  if (!is_first) return false;
  size_t left = count_possible_axes(survey, survey->sheet->width) +
                (find_heading(survey, HEADING_MEASURE) != NO_COLUMN);
  return left > 1 && (column->is_numeric || left == 2 || find_heading(survey, HEADING_BIN) == NO_COLUMN);
}

// Finds pairs of edges first, and then columns of centres or labels.
static void find_axes(struct survey *survey) {
  const struct sheet *sheet = survey->sheet;
  struct columns *found = survey->found;
  for (size_t i = 0; i < sheet->width; i++) pair_edges(survey, i);
  if (!sheet->header.count && begins_with_edges(sheet)) add_axis(survey, 0, 1, NULL);
  if (!sheet->header.count && !found->axes.count && is_matrix(sheet)) return;
  bool has_edges = found->axes.count;
  size_t values = find_heading(survey, HEADING_PASSED);
  if (values == NO_COLUMN) values = find_heading(survey, HEADING_VALUE);
  if (begins_with_row_numbers(survey, values)) survey->all->is_taken = true;
  for (size_t i = 0; i < sheet->width; i++) {
    struct column *column = &survey->all[i];
    bool is_bin_column = column->heading == HEADING_BIN;
    if (is_bin_column && has_edges) continue;
    if (!could_be_axis(column) || !is_axis(survey, i, values)) continue;
    bool has_title = !is_bin_column && *column->key;
    add_axis(survey, i, i, has_title ? heading_of(survey, i) : NULL);
  }
}

static struct series series_in(size_t value, char *name) {
  return (struct series){
      .value = value, .error = NO_COLUMN, .variance = NO_COLUMN, .total = NO_COLUMN, .name = name};
}

// Finds the series that the headings name as the contents: passed and total, or values with their
// uncertainties. Returns the column of its values, or NO_COLUMN.
static size_t find_main_series(struct survey *survey) {
  struct series series = series_in(NO_COLUMN, NULL);
  if (find_heading(survey, HEADING_PASSED) != NO_COLUMN && find_heading(survey, HEADING_TOTAL) != NO_COLUMN) {
    series.value = take_heading(survey, HEADING_PASSED);
    series.total = take_heading(survey, HEADING_TOTAL);
  } else {
    series.value = take_heading(survey, HEADING_VALUE);
    if (series.value == NO_COLUMN) return NO_COLUMN;
    series.variance = take_heading(survey, HEADING_VARIANCE);
    if (series.variance == NO_COLUMN) series.error = take_heading(survey, HEADING_ERROR);
  }
  series.name = text_copy("");
  *LIST_ADD(survey->found->series) = series;
  return series.value;
}

// Numbers that have no part in the main histogram are compared as one of their own. Text before the contents
// tells histograms apart, and text after them is compared as text.
static void find_series(struct survey *survey) {
  struct columns *found = survey->found;
  size_t main_column = find_main_series(survey);
  for (size_t i = 0; i < survey->sheet->width; i++) {
    const struct column *column = &survey->all[i];
    bool is_unknown_before_main =
        column->heading == HEADING_UNKNOWN && main_column != NO_COLUMN && i < main_column;
    bool is_unused_axis = is_unknown_before_main && column->is_empty;
    bool repeats_edges = column->heading == HEADING_BIN && column->is_numeric;
    if (column->is_taken || is_unused_axis || repeats_edges) continue;
    bool is_before_contents = !found->series.count || i < found->series.items->value;
    bool is_label = is_unknown_before_main && !column->is_numeric;
    bool is_text = !column->is_measured || is_label;
    bool may_name =
        !found->series.count || (column->heading != HEADING_BIN && column->heading != HEADING_MEASURE);
    if (column->heading == HEADING_NAME || (is_text && is_before_contents && may_name)) {
      *LIST_ADD(found->names) = i;
      continue;
    }
    struct series *series = LIST_ADD(found->series);
    *series = series_in(i, heading_of(survey, i));
    series->is_text = is_text;
    series->is_remark = is_text && (column->heading == HEADING_REMARK || column->heading == HEADING_BIN);
  }
}

bool columns_find(const struct sheet *sheet, struct columns *columns, struct error *error) {
  *columns = (struct columns){0};
  struct survey survey = {
      .sheet = sheet, .all = memory_zeroed(sheet->width * sizeof(struct column)), .found = columns};
  for (size_t i = 0; i < sheet->width; i++) survey.all[i] = describe(sheet, i);
  find_axes(&survey);
  // Without a column for the axis, each row is the next bin.
  if (!columns->axes.count)
    *LIST_ADD(columns->axes) = (struct axis_columns){.low = NO_COLUMN, .high = NO_COLUMN};
  find_series(&survey);
  for (size_t i = 0; i < sheet->width; i++) free(survey.all[i].key);
  free(survey.all);
  if (columns->axes.count > MOST_AXES)
    return error_set(error, "it has more than %d columns that say where a bin is", MOST_AXES);
  if (!columns->series.count)
    return error_set(error, "no column holds the bins' contents; head one with 'count'");
  return true;
}

void columns_free(struct columns *columns) {
  LIST_EACH (axis, columns->axes) free(axis->title);
  LIST_EACH (series, columns->series) free(series->name);
  free(columns->names.items);
  free(columns->axes.items);
  free(columns->series.items);
}
