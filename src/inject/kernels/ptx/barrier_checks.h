// Writes barriers and warp-wide instructions with their checks, as barriers.h has planned them.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Whether the statement needs any such check.
bool barrier_checks_apply(const struct analysis *analysis, const struct statement *statement);
// Writes such a statement, or what replaces it.
void barrier_checks_write(struct writer *writer, const struct statement *statement);
