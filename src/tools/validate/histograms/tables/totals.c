#include "tools/validate/histograms/tables/totals.h"

#include "base/text.h"
#include "tools/validate/histograms/numbers.h"
#include "tools/validate/histograms/text_values.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

// Relative tolerances. The loose one tells a row of totals from a bin that is named "total", and allows for
// rounded cells. The strict one decides that a cell only repeats the bins, and so need not be compared.
static const double LOOSELY = 1e-3, STRICTLY = 1e-12;

struct sum {
  double plain, squares;
};

// Each column's sums over all rows so far, and over those since the last row of totals.
struct sums {
  struct sum *all, *recent;
  size_t rows;
};

static bool says_total(const char *cell) {
  return !fnmatch("@(?(grand |sub|sub-)total?(s)|sum|all)?([: ]*)", cell, FNM_EXTMATCH | FNM_CASEFOLD);
}

static double number_in(const struct sheet *sheet, const struct row *row, size_t column) {
  struct quantity quantity;
  bool is_number =
      numbers_read_quantity(sheet_cell(sheet, row, column), sheet->decimal_mark, &quantity) == A_NUMBER;
  if (!is_number) return NAN;
  return quantity.value;
}

static bool is_near(double a, double b, double share) { return fabs(a - b) <= share * fabs(b); }

// Whether the number is the column's total or subtotal. Uncertainties add in quadrature.
static bool is_sum(const struct sums *sums, size_t column, double number) {
  struct sum all = sums->all[column];
  struct sum recent = sums->recent[column];
  return is_near(number, all.plain, STRICTLY) || is_near(number, recent.plain, STRICTLY) ||
         is_near(number, sqrt(all.squares), STRICTLY) || is_near(number, sqrt(recent.squares), STRICTLY);
}

// Whether it says "total" where other rows have their names or bins.
static bool is_marked(const struct sheet *sheet, const struct columns *columns, const struct row *row) {
  bool has_word = says_total(sheet_cell(sheet, row, 0));
  LIST_EACH (column, columns->names) has_word |= says_total(sheet_cell(sheet, row, *column));
  LIST_EACH (axis, columns->axes) has_word |= says_total(sheet_cell(sheet, row, axis->low));
  return has_word;
}

// Whether the row gives a position on an axis. In the last row that may be the sum of the bins' numbers,
// which a spreadsheet adds up with the rest.
static bool is_in_a_bin(const struct sheet *sheet, const struct columns *columns, const struct row *row,
                        const struct sums *sums) {
  bool is_last = row == &sheet->rows.items[sheet->rows.count - 1];
  LIST_EACH (axis, columns->axes) {
    const char *cell = sheet_cell(sheet, row, axis->low);
    if (!*cell || says_total(cell)) continue;
    if (!is_last || !is_near(number_in(sheet, row, axis->low), sums->all[axis->low].plain, STRICTLY))
      return true;
  }
  return false;
}

// Whether the row's contents are the sum of those before it. Among bins that have labels, nothing else tells
// a row of totals from one more bin.
static bool adds_up(const struct sheet *sheet, const struct columns *columns, const struct row *row,
                    const struct sums *sums) {
  size_t contents = columns->series.items->value;
  double number = number_in(sheet, row, contents);
  return sums->rows > 1 && (is_near(number, sums->all[contents].plain, LOOSELY) ||
                            is_near(number, sums->recent[contents].plain, LOOSELY));
}

// Adds an ordinary row's numbers to the running sums.
static void add_row(const struct sheet *sheet, const struct row *row, struct sums *sums) {
  sums->rows++;
  for (size_t column = 0; column < row->count; column++) {
    double number = number_in(sheet, row, column);
    if (isnan(number)) continue;
    sums->all[column].plain += number;
    sums->all[column].squares += number * number;
    sums->recent[column].plain += number;
    sums->recent[column].squares += number * number;
  }
}

// Keeps the cells of a row of totals, so that a wrong total is noticed.
static void keep_as_text(const struct sheet *sheet, const struct columns *columns, const struct row *row,
                         const struct sums *sums, struct histogram *totals) {
  LIST_EACH (series, columns->series) {
    const char *cell = sheet_cell(sheet, row, series->value);
    if (!*cell) continue;
    struct text_value *text_value =
        text_values_add(totals, text_copy(series->name), cell, sheet->decimal_mark);
    text_value->is_sum = is_sum(sums, series->value, number_in(sheet, row, series->value));
  }
}

void totals_take(struct sheet *sheet, const struct columns *columns, struct histograms *histograms) {
  bool has_any = false;
  LIST_EACH (row, sheet->rows) has_any = has_any || is_marked(sheet, columns, row);
  if (!has_any) return;
  struct sums sums = {.all = memory_zeroed(sheet->width * sizeof(struct sum)),
                      .recent = memory_zeroed(sheet->width * sizeof(struct sum))};
  bool has_numbered_bins = sheet_has_numbers_in(sheet, columns->axes.items->low);
  struct histogram *totals = NULL;
  size_t kept = 0;
  LIST_EACH (row, sheet->rows) {
    bool lacks_its_number =
        has_numbered_bins && !sheet_is_number(sheet_cell(sheet, row, columns->axes.items->low));
    bool is_totals = sums.rows && is_marked(sheet, columns, row) &&
                     !is_in_a_bin(sheet, columns, row, &sums) &&
                     (lacks_its_number || adds_up(sheet, columns, row, &sums));
    if (!is_totals) {
      add_row(sheet, row, &sums);
      sheet->rows.items[kept++] = *row;
      continue;
    }
    if (!totals) totals = text_values_begin(histograms, "(totals)");
    totals->is_optional = true;
    keep_as_text(sheet, columns, row, &sums, totals);
    for (size_t column = 0; column < sheet->width; column++) sums.recent[column] = (struct sum){0};
  }
  sheet->rows.count = kept;
  free(sums.all);
  free(sums.recent);
}
