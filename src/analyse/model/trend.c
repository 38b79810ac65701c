#include "analyse/model/trend.h"

#include <stddef.h>

enum { FEWEST_STRETCHES = 8, FEWEST_TROUGHS = 5 };

static uint64_t lower(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t higher(uint64_t a, uint64_t b) { return a > b ? a : b; }

static struct level lower_level(struct level a, struct level b) {
  return (struct level){lower(a.count, b.count), lower(a.bytes, b.bytes)};
}

static size_t stretches_begun(const struct trend *trend) {
  return trend->end > trend->start ? (size_t)((trend->end - 1 - trend->start) >> trend->shift) + 1 : 0;
}

// Joins each pair of neighbours into one stretch.
static void double_stretches(struct trend *trend) {
  size_t begun = stretches_begun(trend);
  for (size_t i = 0; i < begun; i += 2) {
    trend->lowest[i / 2] = trend->lowest[i];
    if (i + 1 < begun) trend->lowest[i / 2] = lower_level(trend->lowest[i], trend->lowest[i + 1]);
  }
  trend->shift++;
}

void trend_advance(struct trend *trend, uint64_t work, struct level level) {
  if (work <= trend->end) return;
  while ((work - 1 - trend->start) >> trend->shift >= TREND_STRETCHES) double_stretches(trend);
  size_t begun_before = stretches_begun(trend);
  size_t first = (size_t)((trend->end - trend->start) >> trend->shift);
  trend->end = work;
  trend->latest = level;
  size_t begun = stretches_begun(trend);
  for (size_t i = first; i < begun; i++)
    trend->lowest[i] = i < begun_before ? lower_level(trend->lowest[i], level) : level;
}

// A trend's counts, or its bytes, by stretch.
struct curve {
  size_t length;
  uint64_t lowest[TREND_STRETCHES];
  uint64_t kept[TREND_STRETCHES]; // the lowest from there on, which is what was never given back
  uint64_t largest_fall;          // how noisy it is: the most that was given back after any stretch
};

// Two stretches between which the curve is taken to grow. They are equal if it does not.
struct interval {
  size_t from, to;
};

static struct curve curve_of(const struct trend *trend, size_t length, bool of_bytes) {
  struct curve curve = {.length = length};
  for (size_t i = length; i--;) {
    curve.lowest[i] = of_bytes ? trend->lowest[i].bytes : trend->lowest[i].count;
    curve.kept[i] = i + 1 < length ? lower(curve.lowest[i], curve.kept[i + 1]) : curve.lowest[i];
    curve.largest_fall = higher(curve.largest_fall, curve.lowest[i] - curve.kept[i]);
  }
  return curve;
}

// How much more is kept at one stretch than at an earlier one.
static uint64_t gain(const struct curve *curve, size_t from, size_t to) {
  return curve->kept[to] - curve->kept[from];
}

static size_t rises_in(const struct curve *curve, struct interval interval) {
  size_t rises = 0;
  for (size_t i = interval.from; i < interval.to; i++)
    if (gain(curve, i, i + 1)) rises++;
  return rises;
}

static bool stands_out_from_noise(const struct curve *curve, struct interval interval) {
  return gain(curve, interval.from, interval.to) > 4 * curve->largest_fall;
}

// Whether it rises in each third of the interval, and up to its end. A burst is over after one third, and a
// cache has slowed or stopped by the last.
static bool rises_throughout(const struct curve *curve, struct interval interval) {
  size_t length = interval.to - interval.from;
  size_t third = length / 3;
  uint64_t first = gain(curve, interval.from, interval.from + third);
  uint64_t middle = gain(curve, interval.from + third, interval.to - third);
  uint64_t last = gain(curve, interval.to - third, interval.to);
  size_t rises = rises_in(curve, interval);
  // With few rises, chance alone makes one third slower than another.
  bool rises_almost_everywhere = rises * 10 >= length * 9;
  double slowest = rises_almost_everywhere ? 0.5 : 0.3;
  if (!first || !middle || (double)last < slowest * (double)first) return false;

  // It may be level at the end for five times its usual pause between rises, but for only a fifth of the
  // interval.
  size_t idle = 0;
  while (idle < length && !gain(curve, interval.to - idle - 1, interval.to)) idle++;
  return idle * rises <= 5 * length && idle <= 1 + length / 5;
}

// Whether each eighth of the interval has a higher low than the one before. That shows growth under heavy
// noise.
static bool climbs_in_every_eighth(const struct curve *curve, struct interval interval) {
  enum { PARTS = 8 };
  size_t length = interval.to + 1 - interval.from;
  uint64_t previous = 0;
  for (size_t part = 0; part < PARTS; part++) {
    uint64_t lowest = UINT64_MAX;
    for (size_t i = length * part / PARTS; i < length * (part + 1) / PARTS; i++)
      lowest = lower(lowest, curve->lowest[interval.from + i]);
    if (lowest == UINT64_MAX || (part && lowest <= previous)) return false;
    previous = lowest;
  }
  return true;
}

static bool is_trough(const struct curve *curve, size_t i) {
  bool has_fallen = curve->lowest[i] < curve->lowest[i - 1];
  return has_fallen && (i + 1 == curve->length || curve->lowest[i] <= curve->lowest[i + 1]);
}

// A saw-tooth grows if it empties less each time. This gives the interval from its first trough to its last,
// since the tooth after that is unfinished and says nothing.
static struct interval rising_troughs(const struct curve *curve) {
  struct interval interval = {0};
  size_t count = 0;
  uint64_t first_rise = 0;
  uint64_t last_rise = 0;
  for (size_t i = 1; i < curve->length; i++) {
    if (!is_trough(curve, i)) continue;
    if (count && curve->lowest[i] <= curve->lowest[interval.to]) return (struct interval){0};
    last_rise = curve->lowest[i] - curve->lowest[interval.to];
    count++;
    if (count == 1) interval.from = i;
    if (count == 2) first_rise = last_rise;
    interval.to = i;
  }
  bool spans_half_the_run = 2 * (interval.to - interval.from) >= curve->length;
  bool reaches_last_third = 3 * (curve->length - interval.to) <= curve->length;
  bool keeps_its_pace = 2 * last_rise >= first_rise;
  if (count >= FEWEST_TROUGHS && spans_half_the_run && reaches_last_third && keeps_its_pace) return interval;
  return (struct interval){0};
}

// Whether it rose steadily in the second quarter, and less in the whole second half. A cache that fills does
// that.
static bool is_slowing(const struct curve *curve) {
  size_t quarter = curve->length / 4;
  size_t three_eighths = curve->length * 3 / 8;
  size_t half = curve->length / 2;
  bool rose_steadily = gain(curve, quarter, three_eighths) && gain(curve, three_eighths, half);
  return rose_steadily && gain(curve, half, curve->length - 1) < gain(curve, quarter, half);
}

// The first quarter is left to warming up; or the first half, if the rise is steady after that.
static struct interval growing_interval(const struct curve *curve) {
  struct interval after_quarter = {curve->length / 4, curve->length - 1};
  bool is_clear = stands_out_from_noise(curve, after_quarter) || climbs_in_every_eighth(curve, after_quarter);
  if (is_clear && rises_throughout(curve, after_quarter)) return after_quarter;

  struct interval after_half = {curve->length / 2, curve->length - 1};
  if (stands_out_from_noise(curve, after_half) && !is_slowing(curve) && rises_throughout(curve, after_half))
    return after_half;
  return rising_troughs(curve);
}

static bool is_higher(struct level a, struct level b) {
  return a.count > b.count || (a.count == b.count && a.bytes > b.bytes);
}

// A little work may follow the clearing up at the end. That is left out, from the stretch in which it began.
static size_t length_before_clearing(const struct trend *trend, size_t length) {
  size_t top = length - 1;
  size_t longest_tail = 3 + length / 10;
  for (size_t i = length - 1; i + longest_tail >= length; i--)
    if (is_higher(trend->lowest[i], trend->lowest[top])) top = i;
  struct level last = trend->lowest[length - 1];
  struct level highest = trend->lowest[top];
  bool was_cleared = last.count < highest.count / 2 || last.bytes < highest.bytes / 2;
  return was_cleared ? top + 1 : length;
}

struct rise trend_judge(const struct trend *trend, unsigned least) {
  size_t length = (size_t)((trend->end - trend->start) >> trend->shift); // the last may be unfinished
  if (length < FEWEST_STRETCHES) return (struct rise){0};
  length = length_before_clearing(trend, length);
  struct curve counts = curve_of(trend, length, false);
  struct curve bytes = curve_of(trend, length, true);
  struct interval interval = growing_interval(&counts);
  if (gain(&counts, interval.from, interval.to) < least) {
    // The count does not grow, but one allocation may be replaced by ever larger ones.
    interval = growing_interval(&bytes);
    if (rises_in(&bytes, interval) < least || !stands_out_from_noise(&bytes, interval))
      return (struct rise){0};
  }
  struct level last = trend->lowest[length - 1];
  return (struct rise){.by = {.count = gain(&counts, interval.from, interval.to),
                              .bytes = gain(&bytes, interval.from, interval.to)},
                       .over = (uint64_t)(interval.to - interval.from) << trend->shift,
                       .to = trend->latest.bytes > last.bytes ? trend->latest : last};
}
