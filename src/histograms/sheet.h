// Delimited text, as programs, people and spreadsheets save it, cut down to its header and rows of data.
#pragma once

#include "base/error.h"
#include "base/memory.h"

struct row {
  unsigned line;
  size_t first, count; // in the sheet's cells, less empty ones at the end
};

struct sheet {
  LIST(char *) cells; // they point into the text
  LIST(struct row) rows;
  struct row header; // without cells if there is none
  size_t width;
  char mark; // the decimal mark, or 0 if nothing shows it
};

// It changes `text`, which must outlive the sheet. `mark` is the decimal mark that the user gave, or 0.
bool sheet_read(char *text, char mark, struct sheet *sheet, struct error *error);
const char *sheet_cell(const struct sheet *sheet, const struct row *row, size_t column); // "" past its end
bool sheet_is_number(const char *cell);
void sheet_free(struct sheet *sheet);
