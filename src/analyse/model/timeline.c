#include "analyse/model/timeline.h"

#include <stdlib.h>

enum { LARGEST_SHIFT = 54 };

static void let_go(struct column *column) {
  if (--column->users) return;
  free(column->shares.items);
  free(column);
}

void timeline_add(struct timeline *timeline, struct column *column) {
  column->users++;
  timeline->columns[timeline->count++] = column;
}

static void halve(struct timeline *timeline) {
  for (size_t i = 0; i < TIMELINE_COLUMNS / 2; i++) {
    struct column *first = timeline->columns[2 * i], *second = timeline->columns[2 * i + 1];
    timeline->columns[i] = first->total >= second->total ? first : second;
    let_go(first->total >= second->total ? second : first);
  }
  timeline->count /= 2;
  timeline->shift += timeline->shift < LARGEST_SHIFT;
}

void timeline_advance(struct timeline *timeline, uint64_t position, struct column *highest,
                      struct column *level) {
  level->users++;
  struct column *column = highest;
  do {
    timeline_add(timeline, column);
    if (timeline->count == TIMELINE_COLUMNS) halve(timeline);
    column = level;
  } while (timeline_next(timeline) <= position && timeline->shift < LARGEST_SHIFT);
  let_go(level);
}

void timeline_free(struct timeline *timeline) {
  while (timeline->count) let_go(timeline->columns[--timeline->count]);
}
