#include "histograms/columns.h"

#include "base/text.h"
#include "histograms/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum role { UNKNOWN, NAME, PLACE, VALUE, ERROR, VARIANCE, PASSED, TOTAL, MEASURE, TAKEN };

// Headings are compared in lower case, without units, spaces or punctuation.
static const char *const headings[TAKEN] = {
    [NAME] = " histogram histo hist name histogramname plot ",
    [PLACE] = " bin bins index binindex binnumber centre center bincentre bincenter mid ",
    [VALUE] =
        " count counts value values content contents bincontent entries n sumw weight frequency events ",
    [ERROR] = " error errors err binerror sigma uncertainty ",
    [VARIANCE] = " variance variances sumw2 ",
    [PASSED] = " passed pass numerator ",
    [TOTAL] = " total all denominator ",
    [MEASURE] = " mean average avg median rms std stddev sum efficiency eff ratio fraction density ",
};
static const char *const edge_words[][2] = {
    {"lower", "upper"}, {"low", "high"}, {"low", "up"},    {"lo", "hi"},      {"min", "max"},
    {"left", "right"},  {"from", "to"},  {"start", "end"}, {"start", "stop"}, {"begin", "end"}};

struct column {
  char *key;
  enum role role;
  bool is_numeric, is_empty;
};

struct survey {
  const struct sheet *sheet;
  struct column *all;
  struct columns *found;
};

static char *key_of(const char *heading) {
  char *key = text_copy(heading), *out = key;
  for (const char *in = heading; *in && *in != '[' && *in != '('; in++)
    if (isalnum((unsigned char)*in) || *in & 0x80) *out++ = (char)tolower((unsigned char)*in);
  *out = '\0';
  return key;
}

static struct column describe(const struct sheet *sheet, size_t index) {
  struct column column = {.key = key_of(sheet_cell(sheet, &sheet->header, index))};
  char *spaced = text_format(" %s ", column.key);
  for (enum role role = NAME; role < TAKEN; role++)
    if (strstr(headings[role], spaced)) column.role = role;
  free(spaced);
  size_t filled = 0, numbers = 0;
  LIST_EACH (row, sheet->rows) {
    filled += *sheet_cell(sheet, row, index) != '\0';
    numbers += sheet_is_number(sheet_cell(sheet, row, index));
  }
  column.is_empty = !filled;
  column.is_numeric = 2 * numbers >= filled;
  return column;
}

static size_t find_role(const struct survey *survey, enum role role) {
  for (size_t i = 0; i < survey->sheet->width; i++)
    if (survey->all[i].role == role) return i;
  return NO_COLUMN;
}

static size_t take_role(struct survey *survey, enum role role) {
  size_t index = find_role(survey, role);
  if (index != NO_COLUMN) survey->all[index].role = TAKEN;
  return index;
}

static char *heading_of(const struct survey *survey, size_t index) {
  const char *heading = sheet_cell(survey->sheet, &survey->sheet->header, index);
  return *heading ? text_copy(heading) : text_format("column %zu", index + 1);
}

static void add_axis(struct survey *survey, size_t low, size_t high, char *title) {
  survey->all[low].role = survey->all[high].role = TAKEN;
  *LIST_ADD(survey->found->axes) = (struct axis_columns){low, high, title};
}

// Such as pt_low and pt_high.
static void pair_edges(struct survey *survey, size_t low) {
  const char *key = survey->all[low].key;
  for (size_t word = 0; word < COUNT_OF(edge_words); word++)
    for (const char *at = key; survey->all[low].role == UNKNOWN && (at = strstr(at, edge_words[word][0]));
         at++) {
      const char *rest = at + strlen(edge_words[word][0]);
      char *wanted = text_format("%.*s%s%s", (int)(at - key), key, edge_words[word][1], rest);
      size_t high = 0;
      while (high < survey->sheet->width &&
             (survey->all[high].role || strcmp(survey->all[high].key, wanted) != 0))
        high++;
      if (high < survey->sheet->width)
        add_axis(survey, low, high, at > key ? text_format("%.*s", (int)(at - key), key) : NULL);
      free(wanted);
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

// A matrix, as opposed to bins' centres with several columns beside them, which would be in order.
static bool is_matrix(const struct sheet *sheet) {
  bool rises = true, falls = true;
  double before = 0, number;
  LIST_EACH (row, sheet->rows) {
    if (numbers_read(sheet_cell(sheet, row, 0), sheet->mark, &number) == NOT_A_NUMBER) return false;
    if (row > sheet->rows.items) rises &= number > before, falls &= number < before;
    before = number;
  }
  return sheet->width > 3 && !rises && !falls;
}

static size_t count_unknown(const struct survey *survey, size_t end) {
  size_t count = 0;
  for (size_t i = 0; i < end; i++) count += survey->all[i].role == UNKNOWN || survey->all[i].role == PLACE;
  return count;
}

// The columns before the values say where a bin is. Without a heading for the values, the first alone does.
static void find_axes(struct survey *survey) {
  const struct sheet *sheet = survey->sheet;
  struct columns *found = survey->found;
  for (size_t i = 0; i < sheet->width; i++) pair_edges(survey, i);
  if (!sheet->header.count && begins_with_edges(sheet)) add_axis(survey, 0, 1, NULL);
  if (!sheet->header.count && !found->axes.count && is_matrix(sheet)) return;
  bool has_edges = found->axes.count;
  size_t values = find_role(survey, find_role(survey, PASSED) != NO_COLUMN ? PASSED : VALUE);
  for (size_t i = 0; i < sheet->width; i++) {
    struct column *column = &survey->all[i];
    bool is_row_number =
        !i && sheet->header.count && !*column->key &&
        count_unknown(survey, values == NO_COLUMN ? sheet->width - 1 : values) + has_edges > 1;
    if (is_row_number || (column->role == PLACE && has_edges)) column->role = TAKEN;
    if (column->role != UNKNOWN && column->role != PLACE) continue;
    size_t left = values == NO_COLUMN
                      ? count_unknown(survey, sheet->width) + (find_role(survey, MEASURE) != NO_COLUMN)
                      : count_unknown(survey, values);
    bool is_axis = values == NO_COLUMN
                       ? !found->axes.count && left > 1 &&
                             (column->is_numeric || left == 2 || find_role(survey, PLACE) == NO_COLUMN)
                       : i < values && (column->is_numeric || (left == 1 && !found->axes.count));
    if (is_axis || column->role == PLACE)
      add_axis(survey, i, i, column->role == PLACE || !*column->key ? NULL : heading_of(survey, i));
  }
}

// Numbers that have no part in the main histogram are compared as one of their own. Text after the contents
// is a remark.
static void find_series(struct survey *survey) {
  struct columns *found = survey->found;
  struct series main = {NO_COLUMN, NO_COLUMN, NO_COLUMN, NO_COLUMN, NULL};
  if (find_role(survey, PASSED) != NO_COLUMN && find_role(survey, TOTAL) != NO_COLUMN) {
    main.value = take_role(survey, PASSED);
    main.total = take_role(survey, TOTAL);
  } else if ((main.value = take_role(survey, VALUE)) != NO_COLUMN) {
    main.variance = take_role(survey, VARIANCE);
    if (main.variance == NO_COLUMN) main.error = take_role(survey, ERROR);
  }
  if (main.value != NO_COLUMN) {
    main.name = text_copy("");
    *LIST_ADD(found->series) = main;
  }
  for (size_t i = 0; i < survey->sheet->width; i++) {
    const struct column *column = &survey->all[i];
    if (column->role == TAKEN || column->is_empty) continue;
    if (column->role == NAME ||
        (!column->is_numeric && (!found->series.count || i < found->series.items->value)))
      *LIST_ADD(found->names) = i;
    else if (column->is_numeric)
      *LIST_ADD(found->series) = (struct series){i, NO_COLUMN, NO_COLUMN, NO_COLUMN, heading_of(survey, i)};
  }
}

bool columns_find(const struct sheet *sheet, struct columns *columns, struct error *error) {
  *columns = (struct columns){0};
  struct survey survey = {sheet, memory_zeroed(sheet->width * sizeof(struct column)), columns};
  for (size_t i = 0; i < sheet->width; i++) {
    survey.all[i] = describe(sheet, i);
    if (survey.all[i].is_empty) survey.all[i].role = TAKEN;
  }
  find_axes(&survey);
  if (!columns->axes.count) *LIST_ADD(columns->axes) = (struct axis_columns){NO_COLUMN, NO_COLUMN, NULL};
  find_series(&survey);
  for (size_t i = 0; i < sheet->width; i++) free(survey.all[i].key);
  free(survey.all);
  if (columns->axes.count > MOST_AXES)
    return error_set(error, "it has more than %d columns that say where a bin is", MOST_AXES);
  return columns->series.count ||
         error_set(error, "no column holds the bins' contents; head one with 'count'");
}

void columns_free(struct columns *columns) {
  LIST_EACH (axis, columns->axes) free(axis->title);
  LIST_EACH (series, columns->series) free(series->name);
  free(columns->names.items);
  free(columns->axes.items);
  free(columns->series.items);
}
