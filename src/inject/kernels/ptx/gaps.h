// What a kernel does that the checks cannot follow. The host learns it from the manifest, so that it neither
// calls such a kernel clean nor trusts a shadow that has missed its writes.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

struct gaps {
  struct slice instruction; // one whose accesses are not checked: an unseen write, if there is any
  bool writes_unseen;       // it may write global memory without marking the shadow
  bool recurses;
  bool launches;      // other kernels
  uint32_t flag_uses; // enum flag_use bits
  // These two are no gaps in themselves, but limit the registers that the checks may take.
  bool calls;
  bool synchronises_grid;
};

// Finds the gaps of all the unit's functions together, kernels apart.
void gaps_find(struct analysis *analysis);
// A kernel that makes any call is taken to have those gaps as well as its own.
struct gaps gaps_of_kernel(const struct analysis *analysis, const struct function *kernel);
