// Decides which accesses may be reported for leaving their root's allocation, though they land in another.
//
// A correct program can reach one allocation from a pointer to another, as by adding the distance between the
// two. So a root (roots.h) is blamed only if nothing on the way from it to the address could do that.
#pragma once

#include "inject/kernels/ptx/analysis.h"

void blame_find_taints(struct analysis *analysis);

// The root whose allocation the access must stay in, or 0 if there is none to be sure of.
uint32_t blame_root_of(const struct analysis *analysis, const struct access *access);
