// The values that a load, store or atomic update of shared memory carries, and whether poison.c can follow
// them.
#pragma once

#include "inject/kernels/ptx/accesses.h"

enum { MOST_LANES = 8 };

struct lanes {
  struct element items[MOST_LANES];
  size_t count;  // 0 if they cannot be followed
  uint32_t bits; // of each, in memory
};

struct lanes lanes_loaded(const struct unit *unit, const struct statement *statement);
// For an atomic update, that is its last operand.
struct lanes lanes_stored(const struct unit *unit, const struct statement *statement);

bool lanes_may_be_shared(const struct unit *unit, const struct access *access);
// Whether the statement may put into shared memory a value that cannot be tested, or let another block do so.
bool lanes_are_hidden(const struct unit *unit, const struct values *values,
                      const struct statement *statement);
