// Which findings of a run are a cell's own. A kernels run finds leaks too, but they are the leaks cell's.
#pragma once

#include "tools/validate/matrix.h"

// The checks that a kernels cell is shown as. The list ends with NULL.
extern const char *const kernel_parts[];

// Drops from a JSON report the findings that are not the cell's.
void cell_keep_own_findings(const struct cell *cell, json_t *report);

// `part` is one of kernel_parts, or NULL for all.
size_t report_count_errors(const json_t *report, const char *part);
