// What is known of a 32-bit value: it is `slope` times threadIdx.x, plus a number in a range, modulo 2^32. To
// keep the thread's index apart lets a later comparison of that index narrow the value.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct interval {
  int64_t lowest, highest; // it is empty if they are in the wrong order
};

struct estimate {
  struct interval rest;
  int32_t slope;
  uint8_t zero_bits; // the value ends in at least this many
};

struct interval interval_hull(struct interval a, struct interval b);
struct interval interval_overlap(struct interval a, struct interval b);

struct estimate estimate_of_anything(void);
// Any value that ends in this many zero bits.
struct estimate estimate_of_multiple(unsigned zero_bits);
struct estimate estimate_of_constant(uint32_t value);
struct estimate estimate_up_to(uint32_t highest);
bool estimate_is_bounded(struct estimate estimate);
bool estimate_is_constant(struct estimate estimate);
bool estimates_are_equal(struct estimate a, struct estimate b);

// The values without a sign that it can have, where threadIdx.x lies in `threads`.
struct interval estimate_values(struct estimate estimate, struct interval threads);

struct estimate estimate_sum(struct estimate a, struct estimate b);
struct estimate estimate_times(struct estimate a, int64_t factor);

// These lose the slope, so they need to know which threads can come here.
struct estimate estimate_either(struct estimate a, struct estimate b, struct interval threads);
struct estimate estimate_product(struct estimate a, struct estimate b, struct interval threads);
struct estimate estimate_shifted_right(struct estimate a, unsigned count, struct interval threads);

// The bits that may be set, and those that are sure to be.
struct known_bits {
  uint32_t possible, sure;
};
struct known_bits estimate_bits(struct estimate estimate, struct interval threads);
struct estimate estimate_of_bits(struct known_bits bits);
