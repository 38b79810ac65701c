#include "inject/kernels/machine/ranges/estimate.h"

#include <stdlib.h>

enum { WORD_BITS = 32 };
// Anything larger counts as unbounded, so that no product overflows.
enum { MOST_MAGNITUDE = 1 << 30, MOST_SLOPE = 1 << 20 };
static const struct interval ALL_VALUES = {0, UINT32_MAX};

static int64_t least_of(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most_of(int64_t a, int64_t b) { return a > b ? a : b; }
static unsigned zero_bits_of(uint32_t value) { return value ? (unsigned)__builtin_ctz(value) : WORD_BITS; }

struct interval interval_hull(struct interval a, struct interval b) {
  if (a.lowest > a.highest) return b;
  if (b.lowest > b.highest) return a;
  return (struct interval){least_of(a.lowest, b.lowest), most_of(a.highest, b.highest)};
}

struct interval interval_overlap(struct interval a, struct interval b) {
  return (struct interval){most_of(a.lowest, b.lowest), least_of(a.highest, b.highest)};
}

static struct interval interval_times(struct interval a, int64_t factor) {
  int64_t first = a.lowest * factor;
  int64_t second = a.highest * factor;
  return (struct interval){least_of(first, second), most_of(first, second)};
}

struct estimate estimate_of_multiple(unsigned zero_bits) {
  return (struct estimate){.rest = ALL_VALUES, .zero_bits = (uint8_t)least_of(zero_bits, WORD_BITS)};
}

static struct estimate make(struct interval rest, int64_t slope, unsigned zero_bits) {
  if (rest.lowest < -MOST_MAGNITUDE || rest.highest > MOST_MAGNITUDE || llabs(slope) > MOST_SLOPE)
    return estimate_of_multiple(zero_bits);
  return (struct estimate){rest, (int32_t)slope, (uint8_t)least_of(zero_bits, WORD_BITS)};
}

struct estimate estimate_of_anything(void) {
  return estimate_of_multiple(0);
}

struct estimate estimate_of_constant(uint32_t value) {
  return make((struct interval){(int32_t)value, (int32_t)value}, 0, zero_bits_of(value));
}

struct estimate estimate_up_to(uint32_t highest) {
  return make((struct interval){0, highest}, 0, 0);
}

bool estimate_is_bounded(struct estimate estimate) { return estimate.rest.highest <= MOST_MAGNITUDE; }

bool estimate_is_constant(struct estimate estimate) {
  return !estimate.slope && estimate.rest.lowest == estimate.rest.highest;
}

bool estimates_are_equal(struct estimate a, struct estimate b) {
  return a.rest.lowest == b.rest.lowest && a.rest.highest == b.rest.highest && a.slope == b.slope &&
         a.zero_bits == b.zero_bits;
}

// It may be negative. Where no thread can come, any answer is right.
static struct interval signed_values(struct estimate estimate, struct interval threads) {
  struct interval part = interval_times(threads, estimate.slope);
  return (struct interval){estimate.rest.lowest + part.lowest, estimate.rest.highest + part.highest};
}

struct interval estimate_values(struct estimate estimate, struct interval threads) {
  struct interval values = signed_values(estimate, threads);
  return values.lowest < 0 || values.highest > UINT32_MAX ? ALL_VALUES : values;
}

struct estimate estimate_sum(struct estimate a, struct estimate b) {
  unsigned zero_bits = (unsigned)least_of(a.zero_bits, b.zero_bits);
  if (!estimate_is_bounded(a) || !estimate_is_bounded(b)) return estimate_of_multiple(zero_bits);
  struct interval rest = {a.rest.lowest + b.rest.lowest, a.rest.highest + b.rest.highest};
  return make(rest, (int64_t)a.slope + b.slope, zero_bits);
}

struct estimate estimate_times(struct estimate a, int64_t factor) {
  unsigned zero_bits = a.zero_bits + zero_bits_of((uint32_t)factor);
  if (!factor) return estimate_of_constant(0);
  if (!estimate_is_bounded(a) || llabs(factor) > MOST_MAGNITUDE) return estimate_of_multiple(zero_bits);
  return make(interval_times(a.rest, factor), a.slope * factor, zero_bits);
}

struct estimate estimate_either(struct estimate a, struct estimate b, struct interval threads) {
  unsigned zero_bits = (unsigned)least_of(a.zero_bits, b.zero_bits);
  if (a.slope == b.slope) return make(interval_hull(a.rest, b.rest), a.slope, zero_bits);
  return make(interval_hull(signed_values(a, threads), signed_values(b, threads)), 0, zero_bits);
}

struct estimate estimate_product(struct estimate a, struct estimate b, struct interval threads) {
  if (estimate_is_constant(a)) return estimate_times(b, a.rest.lowest);
  if (estimate_is_constant(b)) return estimate_times(a, b.rest.lowest);
  struct interval first = estimate_values(a, threads);
  struct interval second = estimate_values(b, threads);
  unsigned zero_bits = a.zero_bits + b.zero_bits;
  if (first.highest > MOST_MAGNITUDE || second.highest > MOST_MAGNITUDE)
    return estimate_of_multiple(zero_bits);
  return make((struct interval){first.lowest * second.lowest, first.highest * second.highest}, 0, zero_bits);
}

struct estimate estimate_shifted_right(struct estimate a, unsigned count, struct interval threads) {
  struct interval values = estimate_values(a, threads);
  struct interval shifted = {values.lowest >> count, values.highest >> count};
  return make(shifted, 0, a.zero_bits > count ? a.zero_bits - count : 0);
}

struct known_bits estimate_bits(struct estimate estimate, struct interval threads) {
  if (estimate_is_constant(estimate))
    return (struct known_bits){(uint32_t)estimate.rest.lowest, (uint32_t)estimate.rest.lowest};
  uint32_t highest = (uint32_t)estimate_values(estimate, threads).highest;
  uint64_t up_to_highest = highest ? UINT32_MAX >> __builtin_clz(highest) : 0;
  return (struct known_bits){.possible =
                                 (uint32_t)(up_to_highest >> estimate.zero_bits << estimate.zero_bits)};
}

struct estimate estimate_of_bits(struct known_bits bits) {
  if (bits.possible == bits.sure) return estimate_of_constant(bits.sure);
  return make((struct interval){bits.sure, bits.possible}, 0, zero_bits_of(bits.possible));
}
