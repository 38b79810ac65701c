// Writes barriers and warp-wide instructions with their checks.
#pragma once

#include "inject/kernels/ptx/barriers.h"
#include "inject/kernels/ptx/writer.h"

// Any other statement is written as it is.
void barrier_checks_write(struct writer *writer, const struct statement *statement, struct barrier barrier);
