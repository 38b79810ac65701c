// Finds the variable that each address is derived from, so that its accesses can be tested against that.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

// A variable, or one of the arrays that a compiler has put in a function's frame.
struct region {
  uint32_t variable; // 0 if there is none
  int64_t offset;
  uint64_t bytes;     // 0 if that is not known here
  bool is_in_cluster; // it went through mapa, so it may be another thread block's
};

// It needs the arrays and saved registers of frames.h.
void regions_find(struct analysis *analysis);

// The region that every value of this register, or this variable's own name, is derived from.
struct region regions_of(const struct analysis *analysis, uint32_t name);
