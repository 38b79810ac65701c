// The values that a load, store or atomic update carries, and whether poison.h can test them.
#pragma once

#include "inject/kernels/ptx/analysis.h"

enum { MOST_ELEMENTS = 8 };

// One value, or the elements of a vector.
struct payload {
  struct element elements[MOST_ELEMENTS];
  size_t count;  // 0 if they cannot be tested
  uint32_t bits; // of each, in memory
};

struct payload payloads_loaded(const struct unit *unit, const struct statement *statement);
// For an atomic update, that is its last operand.
struct payload payloads_stored(const struct unit *unit, const struct statement *statement);

// The bits of a 32-bit word that an element of this width fills.
static inline uint32_t payloads_mask(uint32_t bits) { return bits < 32 ? (1u << bits) - 1 : UINT32_MAX; }

bool payloads_may_store_to_shared(const struct unit *unit, const struct access *access);
// Whether the function may put into shared memory a value that cannot be tested, or let another thread block
// do so.
bool payloads_has_hidden_store(const struct analysis *analysis, const struct function *function);
// Finds whether that holds for any function that a kernel could call.
void payloads_find_hidden_stores(struct analysis *analysis);
