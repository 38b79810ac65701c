// The table of marks: a row for each check of each workflow and data set, and a column for each build.
#pragma once

#include "tools/validate/matrix.h"

// Each row has "place", "check" and "marks". A mark has "sign", "text" in gputally's words alone, and "cell",
// an index into the matrix; it is null where the workflow leaves the build out.
json_t *marks_json(const struct matrix *matrix);

// That text, to be released with free(). `part` is one of kernel_parts, or NULL for the whole cell.
char *marks_text(const struct cell *cell, const char *part);

#define SIGN_GOOD "\u2714\uFE0F"
#define SIGN_BAD "\u274C"
#define SIGN_DOUBTFUL "\u26A0\uFE0F"
