// Tells which findings of two reports are the same one: after a rebuild, an edit, or a move to another
// folder.
#pragma once

#include <jansson.h>

// For each finding in `later`, the index of its match in `earlier`, or -1. Released with free().
long *matching_find(const json_t *earlier, const json_t *later);
