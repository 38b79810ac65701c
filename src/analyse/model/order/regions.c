#include "analyse/model/order/regions.h"

// How many pairs of rows or layers one comparison may try.
enum { MOST_STEPS = 1 << 14 };

static const struct repetition once = {.count = 1, .pitch = 0};

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

// From the start of the first thing to the start of the last.
static uint64_t reach_of(struct repetition repetition) { return (repetition.count - 1) * repetition.pitch; }

// ---- The simplest form of a region

static struct repetition repetition_of(uint64_t count, uint64_t pitch) {
  if (count == 1 || !pitch) return once;
  return (struct repetition){count, pitch};
}

// Moves `end` on by the repetition's reach. False if that overflows.
static bool extend(uint64_t *end, struct repetition repetition) {
  uint64_t reach;
  return !__builtin_mul_overflow(repetition.count - 1, repetition.pitch, &reach) &&
         !__builtin_add_overflow(*end, reach, end);
}

static void simplify(struct region *region) {
  if (region->layers.pitch < region->rows.pitch) {
    struct repetition finer = region->layers;
    region->layers = region->rows;
    region->rows = finer;
  }
  // Rows that touch are one row, and the layers then take their place.
  for (int dimension = 0; dimension < 2 && region->rows.pitch <= region->row_bytes; dimension++) {
    region->row_bytes += reach_of(region->rows);
    region->rows = region->layers;
    region->layers = once;
  }
  // Layers that only continue the rows are more rows.
  if (region->layers.count > 1 && region->layers.pitch - reach_of(region->rows) == region->rows.pitch) {
    region->rows.count *= region->layers.count;
    region->layers = once;
  }
}

bool region_of_access(const struct access_description *access, struct region *region) {
  if (!access->row_bytes || !access->rows || !access->layers) return false;
  *region = (struct region){.start = access->start,
                            .row_bytes = access->row_bytes,
                            .rows = repetition_of(access->rows, access->row_pitch),
                            .layers = repetition_of(access->layers, access->layer_pitch)};
  if (__builtin_add_overflow(region->start, region->row_bytes, &region->end)) return false;
  if (!extend(&region->end, region->rows) || !extend(&region->end, region->layers)) return false;
  simplify(region);
  return true;
}

bool region_equals(const struct region *a, const struct region *b) {
  return a->start == b->start && a->row_bytes == b->row_bytes && a->rows.count == b->rows.count &&
         a->rows.pitch == b->rows.pitch && a->layers.count == b->layers.count &&
         a->layers.pitch == b->layers.pitch;
}

// ---- Overlap

// Runs of equal length at equal distances: the rows of one layer, or the spans of all layers.
struct runs {
  uint64_t start, bytes;
  struct repetition repetition;
};

static struct runs layers_of(const struct region *region) {
  return (struct runs){region->start, region->row_bytes + reach_of(region->rows), region->layers};
}

static struct runs rows_of(const struct region *region, uint64_t layer_start) {
  return (struct runs){layer_start, region->row_bytes, region->rows};
}

static struct byte_run run_at(const struct runs *runs, uint64_t index) {
  uint64_t start = runs->start + index * runs->repetition.pitch;
  return (struct byte_run){start, start + runs->bytes};
}

// The index of the first run that ends after the address. It is the count, or more, if none does.
static uint64_t first_past(const struct runs *runs, uint64_t address) {
  uint64_t first_end = runs->start + runs->bytes;
  if (address < first_end) return 0;
  if (runs->repetition.count == 1) return 1;
  return (address - first_end) / runs->repetition.pitch + 1;
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
  while (b) {
    uint64_t remainder = a % b;
    a = b;
    b = remainder;
  }
  return a;
}

// After this many of `a`'s rows, they lie among `b`'s just as they did before.
static uint64_t period_of(const struct runs *a, const struct runs *b) {
  if (!b->repetition.pitch) return 1;
  return b->repetition.pitch / greatest_common_divisor(a->repetition.pitch, b->repetition.pitch);
}

struct comparison {
  uint64_t steps;
  struct byte_run common;
};

static enum region_relation compare_rows(const struct runs *a, const struct runs *b,
                                         struct comparison *comparison) {
  uint64_t first = first_past(a, b->start);
  uint64_t period = period_of(a, b);
  // The first row may begin before `b` does, so a whole period is tried after it.
  for (uint64_t index = first; index < a->repetition.count && index - first <= period; index++) {
    if (++comparison->steps > MOST_STEPS) return REGIONS_ARE_TOO_INTRICATE;
    struct byte_run row = run_at(a, index);
    uint64_t nearest = first_past(b, row.start);
    if (nearest >= b->repetition.count) break;
    struct byte_run other = run_at(b, nearest);
    if (other.start >= row.end) continue;
    comparison->common = (struct byte_run){larger(row.start, other.start), smaller(row.end, other.end)};
    return REGIONS_OVERLAP;
  }
  return REGIONS_ARE_APART;
}

// Compares the layer of `a` that has this span with each layer of `b` whose span meets it.
static enum region_relation compare_layer(const struct region *a, struct byte_run span,
                                          const struct region *b, struct comparison *comparison) {
  struct runs rows = rows_of(a, span.start);
  struct runs layers = layers_of(b);
  for (uint64_t index = first_past(&layers, span.start); index < b->layers.count; index++) {
    uint64_t layer_start = run_at(&layers, index).start;
    if (layer_start >= span.end) break;
    struct runs other_rows = rows_of(b, layer_start);
    // Going through the rows that are further apart takes fewer steps.
    enum region_relation relation = a->rows.pitch >= b->rows.pitch
                                        ? compare_rows(&rows, &other_rows, comparison)
                                        : compare_rows(&other_rows, &rows, comparison);
    if (relation != REGIONS_ARE_APART) return relation;
    if (++comparison->steps > MOST_STEPS) return REGIONS_ARE_TOO_INTRICATE;
  }
  return REGIONS_ARE_APART;
}

enum region_relation region_compare(const struct region *a, const struct region *b, struct byte_run *common) {
  struct comparison comparison = {0};
  struct runs layers = layers_of(a);
  for (uint64_t index = first_past(&layers, b->start); index < a->layers.count; index++) {
    struct byte_run span = run_at(&layers, index);
    if (span.start >= b->end) break;
    if (++comparison.steps > MOST_STEPS) return REGIONS_ARE_TOO_INTRICATE;
    enum region_relation relation = compare_layer(a, span, b, &comparison);
    *common = comparison.common;
    if (relation != REGIONS_ARE_APART) return relation;
  }
  return REGIONS_ARE_APART;
}
