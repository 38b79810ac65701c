// Writes barriers and warp-wide instructions with their checks.
#pragma once

#include "ptx/barriers.h"
#include "ptx/writer.h"

void barrier_checks_write_block(struct writer *writer, const struct statement *statement, struct barrier barrier);

// False, with nothing written, unless the instruction has a mask of lanes that could be wrong.
bool barrier_checks_write_warp(struct writer *writer, const struct statement *statement);
