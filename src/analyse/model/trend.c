#include "analyse/model/trend.h"

#include <stddef.h>

enum { FEWEST_STRETCHES = 8, BLOCKS = 8, FEWEST_TROUGHS = 5 };

static uint64_t lower(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t higher(uint64_t a, uint64_t b) { return a > b ? a : b; }

static struct level lower_level(struct level a, struct level b) {
  return (struct level){lower(a.count, b.count), lower(a.bytes, b.bytes)};
}

static size_t stretches_begun(const struct trend *trend) {
  return trend->end > trend->start ? (size_t)((trend->end - 1 - trend->start) >> trend->shift) + 1 : 0;
}

void trend_advance(struct trend *trend, uint64_t work, struct level level) {
  if (work <= trend->end) return;
  for (; (work - 1 - trend->start) >> trend->shift >= TREND_STRETCHES; trend->shift++)
    for (size_t i = 0, begun = stretches_begun(trend); i < begun; i++)
      trend->lowest[i / 2] = i % 2 ? lower_level(trend->lowest[i / 2], trend->lowest[i]) : trend->lowest[i];
  size_t begun = stretches_begun(trend), first = (size_t)((trend->end - trend->start) >> trend->shift);
  trend->end = work;
  trend->latest = level;
  for (size_t i = first, end = stretches_begun(trend); i < end; i++)
    trend->lowest[i] = i < begun ? lower_level(trend->lowest[i], level) : level;
}

struct curve {
  size_t length;
  uint64_t lowest[TREND_STRETCHES];
  uint64_t kept[TREND_STRETCHES]; // the lowest from there on
  uint64_t largest_fall;
};

// Two stretches between which the curve is taken to grow. They are equal if it does not.
struct reach {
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

static size_t rises_in(const struct curve *curve, struct reach reach) {
  size_t rises = 0;
  for (size_t i = reach.from; i < reach.to; i++) rises += curve->kept[i + 1] > curve->kept[i];
  return rises;
}

// A burst is over after one third, and a cache has slowed or stopped by the last.
static bool rises_throughout(const struct curve *curve, struct reach reach) {
  size_t length = reach.to - reach.from, third = length / 3, idle = 0;
  uint64_t first = curve->kept[reach.from + third] - curve->kept[reach.from];
  uint64_t middle = curve->kept[reach.to - third] - curve->kept[reach.from + third];
  uint64_t last = curve->kept[reach.to] - curve->kept[reach.to - third];
  while (idle < length && curve->kept[reach.to - idle - 1] == curve->kept[reach.to]) idle++;
  // With few rises, chance alone makes one third slower than another.
  double slowest = rises_in(curve, reach) * 10 >= length * 9 ? 0.5 : 0.3;
  return first && middle && (double)last >= slowest * (double)first &&
         idle * rises_in(curve, reach) <= 5 * length && idle <= 1 + length / 5;
}

static bool climbs_block_by_block(const struct curve *curve, struct reach reach) {
  size_t length = reach.to + 1 - reach.from;
  uint64_t previous = 0;
  for (size_t block = 0; block < BLOCKS; block++) {
    uint64_t lowest = UINT64_MAX;
    for (size_t i = length * block / BLOCKS; i < length * (block + 1) / BLOCKS; i++)
      lowest = lower(lowest, curve->lowest[reach.from + i]);
    if (lowest == UINT64_MAX || (block && lowest <= previous)) return false;
    previous = lowest;
  }
  return true;
}

// A saw-tooth grows if it empties less each time. Its last tooth is unfinished, and says nothing.
static struct reach rising_troughs(const struct curve *curve) {
  struct reach reach = {0};
  size_t count = 0;
  uint64_t first_rise = 0, last_rise = 0;
  for (size_t i = 1; i < curve->length; i++) {
    bool is_trough = curve->lowest[i] < curve->lowest[i - 1] &&
                     (i + 1 == curve->length || curve->lowest[i] <= curve->lowest[i + 1]);
    if (!is_trough) continue;
    if (count && curve->lowest[i] <= curve->lowest[reach.to]) return (struct reach){0};
    last_rise = curve->lowest[i] - curve->lowest[reach.to];
    if (!count++) reach.from = i;
    if (count == 2) first_rise = last_rise;
    reach.to = i;
  }
  bool spans_the_run =
      2 * (reach.to - reach.from) >= curve->length && 3 * (curve->length - reach.to) <= curve->length;
  return count >= FEWEST_TROUGHS && spans_the_run && 2 * last_rise >= first_rise ? reach : (struct reach){0};
}

// The first quarter is left to warming up; or the first half, if the rise is steady after that.
static struct reach growing_reach(const struct curve *curve) {
  for (size_t quarters = 1; quarters <= 2; quarters++) {
    struct reach reach = {curve->length * quarters / 4, curve->length - 1};
    bool stands_out = curve->kept[reach.to] - curve->kept[reach.from] > 4 * curve->largest_fall ||
                      (quarters == 1 && climbs_block_by_block(curve, reach));
    bool was_slowing = quarters == 2 && curve->kept[curve->length / 4] < curve->kept[curve->length * 3 / 8] &&
                       curve->kept[curve->length * 3 / 8] < curve->kept[reach.from] &&
                       !(curve->kept[reach.to] - curve->kept[reach.from] >=
                         curve->kept[reach.from] - curve->kept[curve->length / 4]);
    if (stands_out && !was_slowing && rises_throughout(curve, reach)) return reach;
  }
  return rising_troughs(curve);
}

// A little work may follow the clearing up at the end. That is left out, from the stretch in which it began.
static size_t length_before_clearing(const struct trend *trend, size_t length) {
  size_t top = length - 1;
  for (size_t i = length - 1; i + 3 + length / 10 >= length; i--)
    if (trend->lowest[i].count > trend->lowest[top].count ||
        (trend->lowest[i].count == trend->lowest[top].count &&
         trend->lowest[i].bytes > trend->lowest[top].bytes))
      top = i;
  const struct level *last = &trend->lowest[length - 1], *highest = &trend->lowest[top];
  return last->count < highest->count / 2 || last->bytes < highest->bytes / 2 ? top + 1 : length;
}

struct rise trend_judge(const struct trend *trend, unsigned least) {
  size_t length = (size_t)((trend->end - trend->start) >> trend->shift); // the last may be unfinished
  if (length < FEWEST_STRETCHES) return (struct rise){0};
  length = length_before_clearing(trend, length);
  struct curve counts = curve_of(trend, length, false), bytes = curve_of(trend, length, true);
  struct reach reach = growing_reach(&counts);
  if (counts.kept[reach.to] - counts.kept[reach.from] < least) {
    reach = growing_reach(&bytes);
    // One block that is replaced by ever larger ones.
    if (rises_in(&bytes, reach) < least ||
        bytes.kept[reach.to] - bytes.kept[reach.from] <= 4 * bytes.largest_fall)
      return (struct rise){0};
  }
  return (struct rise){
      {counts.kept[reach.to] - counts.kept[reach.from], bytes.kept[reach.to] - bytes.kept[reach.from]},
      (uint64_t)(reach.to - reach.from) << trend->shift,
      trend->latest.bytes > trend->lowest[length - 1].bytes ? trend->latest : trend->lowest[length - 1]};
}
