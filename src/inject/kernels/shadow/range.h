// Ranges of addresses, and arithmetic on them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range {
  uint64_t start, end; // the end is one past the last byte
};

static inline bool range_is_empty(struct range range) { return range.start >= range.end; }

static inline uint64_t least_of(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t greatest_of(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }
