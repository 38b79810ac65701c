// How many registers each checked kernel may use. As many warps must fit on a multiprocessor as did without
// the checks. The kernel then takes the same thread blocks and cooperative grids, and is faster than it would
// be with more registers.
#pragma once

#include "base/slice.h"
#include "base/table.h"

struct register_limits {
  struct table of_kernels; // by name
  unsigned of_functions;   // in a linked image, where a function's registers count towards all its callers
};

// `cubin` is the program's own machine code.
struct register_limits registers_read_limits(struct slice cubin);
// 0 if it is not known.
unsigned registers_limit_of(const struct register_limits *limits, const char *kernel);
void registers_free(struct register_limits *limits);
