// Delimited text, as programs, people and spreadsheets save it, cut down to its header and rows of data.
#pragma once

#include "base/error.h"
#include "base/memory.h"

struct row {
  unsigned line;
  size_t first; // the index of its first cell in the sheet's cells
  size_t count; // of its cells, without empty ones at the end
  bool has_delimiter;
};
typedef LIST(struct row) row_list;

// The kinds of rows that are set aside: their position or form shows that they are not bins. They could still
// hold results, so they are compared as text.
enum aside { ASIDE_TITLE, ASIDE_UNITS, ASIDE_COMMENTS, ASIDE_FOOTER, ASIDE_COUNT };

struct sheet {
  LIST(char *) cells; // they point into the text
  row_list rows, asides[ASIDE_COUNT];
  struct row header;        // without cells if there is none
  size_t width;             // the number of columns
  bool has_only_quantities; // no cell is a plain number, so those such as "3ms" count as numbers
  char decimal_mark;        // the decimal mark, or 0 if nothing shows it
};

// It changes `text`, which must outlive the sheet. `decimal_mark` is the decimal mark that the user gave, or
// 0.
bool sheet_read(char *text, char decimal_mark, struct sheet *sheet, struct error *error);
const char *sheet_cell(const struct sheet *sheet, const struct row *row, size_t column); // "" past its end
bool sheet_is_number(const char *cell);
bool sheet_has_numbers_in(const struct sheet *sheet, size_t column); // in half its filled cells or more
void sheet_free(struct sheet *sheet);
