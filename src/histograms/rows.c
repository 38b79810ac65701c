#include "histograms/rows.h"

#include "base/table.h"
#include "base/text.h"
#include "histograms/columns.h"
#include "histograms/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The rows of one name.
struct group {
  char *name;
  LIST(const struct row *) rows;
};

struct reader {
  struct sheet sheet;
  struct columns columns;
  struct error *error;
};

static bool read_number(const struct reader *reader, const struct row *row, size_t column, double *number) {
  const char *cell = sheet_cell(&reader->sheet, row, column);
  enum reading reading = numbers_read(cell, reader->sheet.mark, number);
  if (reading == AMBIGUOUS)
    return error_set(
        reader->error,
        "line %u: %s may or may not be in thousands; set decimal: \".\" or decimal: \",\" under histograms",
        row->line, cell);
  return reading == A_NUMBER || error_set(reader->error, "line %u, column %zu: '%.60s' is not a number",
                                          row->line, column + 1, cell);
}

// Infinite for under- and overflow, and otherwise 0.
static double flow_of(const char *cell) {
  return !strcasecmp(cell, "underflow") ? -INFINITY : !strcasecmp(cell, "overflow") ? INFINITY : 0;
}

static bool read_span(const struct reader *reader, const struct row *row, const struct axis_columns *columns,
                      struct span *span) {
  double flow = flow_of(sheet_cell(&reader->sheet, row, columns->low));
  *span = (struct span){flow, flow, NULL};
  if (flow != 0) return true;
  if (!read_number(reader, row, columns->low, &span->low) ||
      !read_number(reader, row, columns->high, &span->high))
    return false;
  return span->low <= span->high ||
         error_set(reader->error, "line %u: the bin's edges are not in rising order", row->line);
}

static int by_edges(const void *left, const void *right) {
  const struct span *a = left, *b = right;
  return a->low != b->low ? (a->low > b->low) - (a->low < b->low) : (a->high > b->high) - (a->high < b->high);
}

// `positions` gets each row's place on the axis.
static bool read_numbered_axis(const struct reader *reader, const struct group *group,
                               const struct axis_columns *columns, struct axis *axis, size_t *positions) {
  struct span *spans = memory_zeroed(group->rows.count * sizeof *spans);
  bool good = true;
  for (size_t i = 0; good && i < group->rows.count; i++) {
    spans[i].low = spans[i].high = (double)i;
    good = columns->low == NO_COLUMN || read_span(reader, group->rows.items[i], columns, &spans[i]);
    if (good) *LIST_ADD(axis->spans) = spans[i];
  }
  LIST_SORT(axis->spans, by_edges);
  size_t kept = 0;
  LIST_EACH (span, axis->spans)
    if (!kept || by_edges(span, &axis->spans.items[kept - 1])) axis->spans.items[kept++] = *span;
  axis->spans.count = kept;
  for (size_t i = 0; good && kept && i < group->rows.count; i++)
    positions[i] =
        (size_t)((struct span *)bsearch(&spans[i], axis->spans.items, kept, sizeof *spans, by_edges) -
                 axis->spans.items);
  free(spans);
  return good;
}

static void read_labelled_axis(const struct reader *reader, const struct group *group, size_t column,
                               struct axis *axis, size_t *positions) {
  struct table labels = {0};
  for (size_t i = 0; i < group->rows.count; i++) {
    const char *label = sheet_cell(&reader->sheet, group->rows.items[i], column);
    positions[i] = table_number(&labels, label, strlen(label));
    if (positions[i] == axis->spans.count) LIST_ADD(axis->spans)->label = text_copy(label);
  }
  table_free(&labels, NULL);
}

// `bins` has each row's bin. An axis that a group leaves empty is not its own: a file may mix 1D and 2D.
static bool add_axis(const struct reader *reader, const struct group *group,
                     const struct axis_columns *columns, struct histogram *histogram, size_t *bins) {
  bool is_used = columns->low == NO_COLUMN, has_labels = false, good = true;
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

static bool read_optional(const struct reader *reader, const struct row *row, size_t column, double *number) {
  return !*sheet_cell(&reader->sheet, row, column) || read_number(reader, row, column, number);
}

static bool read_bin(const struct reader *reader, const struct row *row, const struct series *series,
                     struct bin *bin) {
  double error = 0;
  if (!read_optional(reader, row, series->value, &bin->value) ||
      !read_optional(reader, row, series->total, &bin->entries) ||
      !read_optional(reader, row, series->variance, &bin->variance) ||
      !read_optional(reader, row, series->error, &error))
    return false;
  bin->variance += error * error;
  return true;
}

static bool fill(const struct reader *reader, const struct group *group, const struct series *series,
                 struct histogram *histogram, const size_t *bins) {
  if (!histogram_make_bins(histogram))
    return error_set(reader->error, "its axes make more than %s", text_count(MOST_BINS, "bin").text);
  unsigned *lines = memory_zeroed(histogram->bin_count * sizeof *lines);
  bool good = true;
  for (size_t i = 0; good && i < group->rows.count; i++) {
    const struct row *row = group->rows.items[i];
    good = lines[bins[i]]
               ? error_set(
                     reader->error,
                     "line %u repeats the bin of line %u; a column headed 'histogram' tells histograms apart",
                     row->line, lines[bins[i]])
               : read_bin(reader, row, series, &histogram->bins[bins[i]]);
    lines[bins[i]] = row->line;
  }
  free(lines);
  return good;
}

static bool read_histogram(const struct reader *reader, const struct group *group,
                           const struct series *series, struct histogram *histogram) {
  histogram->full_name =
      text_format("%s%s%s", group->name, *group->name && *series->name ? "/" : "", series->name);
  histogram->name = text_copy(reader->columns.series.count == 1 ? group->name : histogram->full_name);
  histogram->content = series->total != NO_COLUMN ? CONTENT_EFFICIENCY : CONTENT_COUNTS;
  histogram->has_variances = series->error != NO_COLUMN || series->variance != NO_COLUMN;
  size_t *bins = memory_zeroed(group->rows.count * sizeof *bins);
  bool good = true;
  LIST_EACH (axis, reader->columns.axes) good = good && add_axis(reader, group, axis, histogram, bins);
  good = good && fill(reader, group, series, histogram, bins);
  free(bins);
  return good;
}

// A spreadsheet's last row may add up the others. Where bins have labels, it is one more of them.
static void drop_sum(struct sheet *sheet, const struct columns *columns) {
  if (sheet->rows.count < 2) return;
  const struct row *last = &sheet->rows.items[sheet->rows.count - 1];
  const char *first = sheet_cell(sheet, last, 0);
  size_t place = columns->axes.items->low;
  if ((!strncasecmp(first, "total", 5) || !strcasecmp(first, "sum")) &&
      sheet_is_number(sheet_cell(sheet, last - 1, place)) && !sheet_is_number(sheet_cell(sheet, last, place)))
    sheet->rows.count--;
}

static bool read_groups(const struct reader *reader, struct histograms *histograms) {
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

bool rows_read(char *text, char mark, struct histograms *histograms, struct error *error) {
  struct reader reader = {.error = error};
  bool good =
      sheet_read(text, mark, &reader.sheet, error) && columns_find(&reader.sheet, &reader.columns, error);
  if (good) drop_sum(&reader.sheet, &reader.columns);
  good = good && read_groups(&reader, histograms);
  columns_free(&reader.columns);
  sheet_free(&reader.sheet);
  return good;
}
