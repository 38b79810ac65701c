#include "analyse/model/timeline.h"

#include "base/invariant.h"

#include <stdlib.h>

// With stretches any longer, the end of the last would not fit in 64 bits.
enum { LARGEST_SHIFT = 54 };

static void release_column(struct column *column) {
  ASSERT(column->users > 0);
  column->users--;
  if (column->users) return;
  free(column->shares.items);
  free(column);
}

void timeline_add(struct timeline *timeline, struct column *column) {
  ASSERT(timeline->count < TIMELINE_COLUMNS);
  column->users++;
  timeline->columns[timeline->count++] = column;
}

// Joins each pair of neighbours into one stretch, which the higher of their columns shows.
static void halve(struct timeline *timeline) {
  for (size_t i = 0; i < TIMELINE_COLUMNS / 2; i++) {
    struct column *first = timeline->columns[2 * i];
    struct column *second = timeline->columns[2 * i + 1];
    bool first_is_higher = first->total >= second->total;
    timeline->columns[i] = first_is_higher ? first : second;
    release_column(first_is_higher ? second : first);
  }
  timeline->count /= 2;
  if (timeline->shift < LARGEST_SHIFT) timeline->shift++;
}

void timeline_advance(struct timeline *timeline, uint64_t position, struct column *highest,
                      struct column *level) {
  level->users++; // so that it is freed below if no stretch takes it
  struct column *column = highest;
  do {
    timeline_add(timeline, column);
    if (timeline->count == TIMELINE_COLUMNS) halve(timeline);
    column = level;
  } while (timeline_next(timeline) <= position && timeline->shift < LARGEST_SHIFT);
  release_column(level);
}

void timeline_free(struct timeline *timeline) {
  while (timeline->count) release_column(timeline->columns[--timeline->count]);
}
