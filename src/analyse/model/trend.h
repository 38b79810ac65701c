// Decides whether an amount keeps rising as work goes on, in constant memory.
//
// It keeps the lowest level in each of 32 to 64 equal stretches of work, and joins neighbours when they run
// out. The lowest level is what was never given back, whatever else came and went.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TREND_STRETCHES = 64 };

struct level {
  uint64_t count, bytes;
};

// It starts zeroed, but for `start` and `end`, which are both the work done so far.
struct trend {
  uint64_t start, end;
  unsigned shift;      // a stretch is this power of two long
  struct level latest; // during the last work
  struct level lowest[TREND_STRETCHES];
};

// The amount was at this level for all the work from `trend->end` up to `work`.
void trend_advance(struct trend *trend, uint64_t work, struct level level);

struct rise {
  struct level by;
  uint64_t over; // how much work; 0 if there is no growth
  struct level to;
};

// It must have risen at least `least` times.
struct rise trend_judge(const struct trend *trend, unsigned least);
