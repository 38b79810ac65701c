// Finds the registers whose values are computed with. Only a load into one of those must find initialised
// memory: correct programs copy padding and unfinished structures.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

void uses_find(struct analysis *analysis);

// Whether any of the instruction's results is used.
bool uses_result_is_used(const struct analysis *analysis, const struct statement *statement);
