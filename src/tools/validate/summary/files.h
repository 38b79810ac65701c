// summary.json, summary.md and index.html in the output folder. Each replaces only an earlier one of its
// kind.
#pragma once

#include "tools/validate/matrix.h"

// Whether all three may be written. It changes nothing.
bool summary_files_check(const struct matrix *matrix, struct error *error);

// Removes those of an earlier validation, so that none is taken for this one's. Other files and the plan's
// inputs are left alone. The plan may be one that could not be read to its end.
bool summary_files_withdraw(const char *output, const struct plan *plan, struct error *error);

// Writes all three, or else leaves none.
bool summary_files_write(const struct matrix *matrix, const json_t *summary, struct error *error);
