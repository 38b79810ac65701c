// What each column of a sheet holds, going by its heading, its position and its cells.
#pragma once

#include "tools/validate/histograms/histogram.h"
#include "tools/validate/histograms/tables/sheet.h"

#define NO_COLUMN ((size_t)-1)

struct axis_columns {
  size_t low, high; // the same, for centres or labels; NO_COLUMN where the row's number is the bin
  char *title;
};

// The columns of one histogram, or of one for each name.
struct series {
  size_t value;
  size_t error, variance, total; // each may be NO_COLUMN
  char *name;                    // empty for the main one
  bool is_text;                  // its cells are compared as text
  bool is_remark;                // and only if both sides have the column
};

struct columns {
  LIST(size_t) names; // the columns whose cells tell histograms apart
  LIST(struct axis_columns) axes;
  LIST(struct series) series; // the first is not text
};

bool columns_find(const struct sheet *sheet, struct columns *columns, struct error *error);
void columns_free(struct columns *columns);
