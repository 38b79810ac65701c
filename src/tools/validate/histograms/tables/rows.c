#include "tools/validate/histograms/tables/rows.h"

#include "base/invariant.h"
#include "base/table.h"
#include "base/text.h"
#include "tools/validate/histograms/numbers.h"
#include "tools/validate/histograms/tables/columns.h"
#include "tools/validate/histograms/tables/totals.h"
#include "tools/validate/histograms/text_values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The rows that have the same name, and so belong to the same histograms.
struct group {
  char *name;
  LIST(const struct row *) rows;
};

struct table_reader {
  struct sheet sheet;
  struct columns columns;
  struct error *error;
};

// Turns a cell that could not be read as a number into an error that says where it is.
static bool check_reading(const struct table_reader *reader, const struct row *row, size_t column,
                          enum reading reading) {
  const char *cell = sheet_cell(&reader->sheet, row, column);
  if (reading == AMBIGUOUS)
    return error_set(
        reader->error,
        "line %u: %s may or may not be in thousands; set decimal: \".\" or decimal: \",\" under histograms",
        row->line, cell);
  if (reading == A_NUMBER) return true;
  return error_set(reader->error, "line %u, column %zu: '%.60s' is not a number", row->line, column + 1,
                   cell);
}

static bool read_number(const struct table_reader *reader, const struct row *row, size_t column,
                        double *number) {
  return check_reading(
      reader, row, column,
      numbers_read(sheet_cell(&reader->sheet, row, column), reader->sheet.decimal_mark, number));
}

// The edge that a cell stands for if it says "underflow" or "overflow", and otherwise 0.
static double flow_of(const char *cell) {
  if (!strcasecmp(cell, "underflow")) return -INFINITY;
  if (!strcasecmp(cell, "overflow")) return INFINITY;
  return 0;
}

// Reads a row's extent on one axis, from its two edges, its centre, or the word "underflow" or "overflow".
static bool read_span(const struct table_reader *reader, const struct row *row,
                      const struct axis_columns *columns, struct span *span) {
  double flow = flow_of(sheet_cell(&reader->sheet, row, columns->low));
  *span = (struct span){.low = flow, .high = flow};
  if (flow != 0) return true;
  if (!read_number(reader, row, columns->low, &span->low) ||
      !read_number(reader, row, columns->high, &span->high))
    return false;
  if (span->low <= span->high) return true;
  return error_set(reader->error, "line %u: the bin's edges are not numbers in rising order", row->line);
}

static int by_edges(const void *left, const void *right) {
  const struct span *a = left;
  const struct span *b = right;
  if (a->low != b->low) return (a->low > b->low) - (a->low < b->low);
  return (a->high > b->high) - (a->high < b->high);
}

static void sort_without_repeats(struct axis *axis) {
  LIST_SORT(axis->spans, by_edges);
  size_t kept = 0;
  LIST_EACH (span, axis->spans)
    if (!kept || by_edges(span, &axis->spans.items[kept - 1]) != 0) axis->spans.items[kept++] = *span;
  axis->spans.count = kept;
}

// Makes an axis from the edges or centres in the group's rows. `positions` gets each row's position on it.
static bool read_numbered_axis(const struct table_reader *reader, const struct group *group,
                               const struct axis_columns *columns, struct axis *axis, size_t *positions) {
  struct span *spans = memory_zeroed(group->rows.count * sizeof *spans);
  for (size_t i = 0; i < group->rows.count; i++) {
    if (columns->low == NO_COLUMN) {
      spans[i] = (struct span){.low = (double)i, .high = (double)i};
    } else if (!read_span(reader, group->rows.items[i], columns, &spans[i])) {
      free(spans);
      return false;
    }
    *LIST_ADD(axis->spans) = spans[i];
  }
  sort_without_repeats(axis);
  for (size_t i = 0; axis->spans.count && i < group->rows.count; i++) {
    const struct span *found =
        bsearch(&spans[i], axis->spans.items, axis->spans.count, sizeof *spans, by_edges);
    ASSERT(found);
    positions[i] = (size_t)(found - axis->spans.items);
  }
  free(spans);
  return true;
}

// Makes an axis of categories, in the order in which they first appear. `positions` gets each row's position
// on it.
static void read_labelled_axis(const struct table_reader *reader, const struct group *group, size_t column,
                               struct axis *axis, size_t *positions) {
  struct table labels = {0};
  for (size_t i = 0; i < group->rows.count; i++) {
    const char *label = sheet_cell(&reader->sheet, group->rows.items[i], column);
    positions[i] = table_number(&labels, label, strlen(label));
    if (positions[i] == axis->spans.count) LIST_ADD(axis->spans)->label = text_copy(label);
  }
  table_free(&labels, NULL);
}

// Adds an axis to the histogram, and folds each row's position on it into that row's index in `bins`. An axis
// whose cells the group leaves empty is skipped, as a file may mix 1D and 2D histograms.
static bool add_axis(const struct table_reader *reader, const struct group *group,
                     const struct axis_columns *columns, struct histogram *histogram, size_t *bins) {
  bool is_used = columns->low == NO_COLUMN;
  bool has_labels = false;
  bool good = true;
  LIST_EACH (row, group->rows) {
    const char *cell = sheet_cell(&reader->sheet, *row, columns->low);
    is_used |= *cell != '\0';
    has_labels |= *cell && columns->low == columns->high && flow_of(cell) == 0 && !sheet_is_number(cell);
  }
  if (!is_used) return true;
  struct axis *axis = &histogram->axes[histogram->axis_count++];
  axis->title = text_copy(columns->title);
  size_t *positions = memory_zeroed(group->rows.count * sizeof *positions);
  if (has_labels)
    read_labelled_axis(reader, group, columns->low, axis, positions);
  else
    good = read_numbered_axis(reader, group, columns, axis, positions);
  for (size_t i = 0; i < group->rows.count; i++) bins[i] = bins[i] * axis->spans.count + positions[i];
  free(positions);
  return good;
}

// Reads a cell of the contents. An empty one is NaN, as pandas writes it. All of a histogram's cells must
// have one unit, or none.
static bool read_quantity(const struct table_reader *reader, const struct row *row, size_t column,
                          struct histogram *histogram, struct quantity *quantity) {
  const char *cell = sheet_cell(&reader->sheet, row, column);
  *quantity = (struct quantity){.unit = ""};
  if (column == NO_COLUMN) return true;
  quantity->value = NAN;
  if (!*cell) return true;
  if (!check_reading(reader, row, column, numbers_read_quantity(cell, reader->sheet.decimal_mark, quantity)))
    return false;
  if (!isfinite(quantity->value)) return true;
  if (!histogram->unit) histogram->unit = text_copy(quantity->unit);
  if (!strcmp(histogram->unit, quantity->unit)) return true;
  return error_set(reader->error, "line %u, column %zu: '%.60s' has another unit than the cells before it",
                   row->line, column + 1, cell);
}

// Reads a row's contents. The uncertainty may have a column of its own, or follow a ± in the value's cell,
// but not both.
static bool read_bin(const struct table_reader *reader, const struct row *row, const struct series *series,
                     struct histogram *histogram, struct bin *bin) {
  size_t uncertainty_column = series->variance;
  if (uncertainty_column == NO_COLUMN) uncertainty_column = series->error;
  struct quantity value, total, uncertainty;
  if (!read_quantity(reader, row, series->value, histogram, &value) ||
      !read_quantity(reader, row, series->total, histogram, &total) ||
      !read_quantity(reader, row, uncertainty_column, histogram, &uncertainty))
    return false;
  bool may_have_error = uncertainty_column == NO_COLUMN && series->total == NO_COLUMN;
  if (total.has_error || uncertainty.has_error || (value.has_error && !may_have_error))
    return error_set(reader->error, "line %u has a ± where other columns give the uncertainty", row->line);
  histogram->has_variances |= value.has_error;
  double error = value.has_error ? value.error : uncertainty.value;
  // A negative error keeps its sign, so that it differs from the positive one.
  *bin = (struct bin){.value = value.value, .variance = error * fabs(error), .entries = total.value};
  if (series->variance != NO_COLUMN) bin->variance = uncertainty.value;
  return true;
}

// Notes if no bin has finite contents or uncertainties, as two such histograms must not pass for identical.
static void note_if_not_finite(const struct group *group, const size_t *bins, struct histogram *histogram) {
  bool has_contents = false;
  bool has_variances = false;
  for (size_t i = 0; i < group->rows.count; i++) {
    struct bin bin = histogram->bins[bins[i]];
    has_contents |= isfinite(bin.value) && isfinite(bin.entries);
    has_variances |= isfinite(bin.variance);
  }
  if (!has_variances) histogram->not_finite = "uncertainties";
  if (!has_contents) histogram->not_finite = "contents";
}

// Makes the histogram's bins, and fills them from the rows. `bins` has each row's index in them.
static bool fill_bins(const struct table_reader *reader, const struct group *group,
                      const struct series *series, struct histogram *histogram, const size_t *bins) {
  if (!histogram_make_bins(histogram))
    return error_set(reader->error, "its axes make more than %s", text_count(MOST_BINS, "bin").text);
  // The line that filled each bin, or 0.
  unsigned *lines = memory_zeroed(histogram->bin_count * sizeof *lines);
  bool good = true;
  for (size_t i = 0; good && i < group->rows.count; i++) {
    const struct row *row = group->rows.items[i];
    if (lines[bins[i]])
      good = error_set(reader->error,
                       "line %u repeats the bin of line %u; put the columns that say where a bin is before "
                       "the contents, and head one 'histogram' to tell histograms apart",
                       row->line, lines[bins[i]]);
    else if (series->is_text)
      text_values_add(histogram, histogram_bin_name(histogram, bins[i]),
                      sheet_cell(&reader->sheet, row, series->value), reader->sheet.decimal_mark);
    else
      good = read_bin(reader, row, series, histogram, &histogram->bins[bins[i]]);
    lines[bins[i]] = row->line;
  }
  free(lines);
  text_values_sort(histogram);
  note_if_not_finite(group, bins, histogram);
  return good;
}

// Returns the column, or NO_COLUMN if the group leaves it empty. In a file of several histograms, only some
// may have uncertainties.
static size_t column_if_used(const struct table_reader *reader, const struct group *group, size_t column) {
  if (group->rows.count == reader->sheet.rows.count) return column;
  LIST_EACH (row, group->rows)
    if (*sheet_cell(&reader->sheet, *row, column)) return column;
  return NO_COLUMN;
}

static bool is_only_series(const struct columns *columns, const struct series *series) {
  LIST_EACH (other, columns->series)
    if (other != series && !other->is_text) return false;
  return true;
}

// Reads one series of one group. A table's only series needs no heading in its name.
static bool read_histogram(const struct table_reader *reader, const struct group *group,
                           const struct series *series, struct histogram *histogram) {
  const char *separator = *group->name && *series->name ? "/" : "";
  histogram->full_name = text_format("%s%s%s", group->name, separator, series->name);
  histogram->name = text_copy(is_only_series(&reader->columns, series) ? group->name : histogram->full_name);
  histogram->heading = text_copy(series->name);
  struct series used = *series;
  used.error = column_if_used(reader, group, series->error);
  used.variance = column_if_used(reader, group, series->variance);
  if (series->is_text)
    histogram->content = CONTENT_TEXT;
  else if (series->total != NO_COLUMN)
    histogram->content = CONTENT_EFFICIENCY;
  else
    histogram->content = CONTENT_COUNTS;
  histogram->is_optional = series->is_remark;
  histogram->has_variances = used.error != NO_COLUMN || used.variance != NO_COLUMN;
  size_t *bins = memory_zeroed(group->rows.count * sizeof *bins);
  bool good = true;
  LIST_EACH (axis, reader->columns.axes) good = good && add_axis(reader, group, axis, histogram, bins);
  good = good && fill_bins(reader, group, &used, histogram, bins);
  free(bins);
  return good;
}

// Keeps titles, units, comments and footers as text, so that a result among them is compared too.
static void add_asides(const struct sheet *sheet, struct histograms *histograms) {
  static const char *const names[ASIDE_COUNT] = {[ASIDE_TITLE] = "(title)",
                                                 [ASIDE_UNITS] = "(units)",
                                                 [ASIDE_COMMENTS] = "(comments)",
                                                 [ASIDE_FOOTER] = "(footer)"};
  for (enum aside aside = 0; aside < ASIDE_COUNT; aside++) {
    if (!sheet->asides[aside].count) continue;
    struct histogram *text = text_values_begin(histograms, names[aside]);
    text->is_optional = true;
    LIST_EACH (row, sheet->asides[aside])
      for (size_t column = 0; column < row->count; column++)
        text_values_add(text, text_copy(""), sheet_cell(sheet, row, column), sheet->decimal_mark);
  }
}

// Groups the rows by the cells that name them, and reads a histogram for each series of each group.
static bool read_groups(const struct table_reader *reader, struct histograms *histograms) {
  LIST(struct group) groups = {0};
  struct table numbers = {0};
  LIST_EACH (row, reader->sheet.rows) {
    char *name = text_copy("");
    LIST_EACH (column, reader->columns.names)
      text_append(&name, "%s%s", *name ? "/" : "", sheet_cell(&reader->sheet, row, *column));
    size_t number = table_number(&numbers, name, strlen(name));
    if (number >= groups.count) LIST_ADD(groups)->name = text_copy(name);
    *LIST_ADD(groups.items[number].rows) = row;
    free(name);
  }
  bool good = true;
  LIST_EACH (group, groups) {
    LIST_EACH (series, reader->columns.series)
      good = good && read_histogram(reader, group, series, LIST_ADD(histograms->all));
    free(group->name);
    free(group->rows.items);
  }
  free(groups.items);
  table_free(&numbers, NULL);
  return good;
}

bool rows_read(char *text, char decimal_mark, struct histograms *histograms, struct error *error) {
  struct table_reader reader = {.error = error};
  bool good = sheet_read(text, decimal_mark, &reader.sheet, error) &&
              columns_find(&reader.sheet, &reader.columns, error);
  if (good) {
    add_asides(&reader.sheet, histograms);
    totals_take(&reader.sheet, &reader.columns, histograms);
  }
  good = good && read_groups(&reader, histograms);
  columns_free(&reader.columns);
  sheet_free(&reader.sheet);
  return good;
}
