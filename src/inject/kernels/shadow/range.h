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
static inline uint64_t round_down(uint64_t value, uint64_t step) { return value / step * step; }
static inline uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

static inline uint64_t range_bytes(struct range range) {
  return range_is_empty(range) ? 0 : range.end - range.start;
}

static inline struct range range_overlap(struct range a, struct range b) {
  return (struct range){greatest_of(a.start, b.start), least_of(a.end, b.end)};
}
