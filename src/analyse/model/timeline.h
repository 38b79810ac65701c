// Device memory over a process's life, by site, in constant memory.
//
// It has up to 256 equal stretches, each shown by its highest moment, and joins neighbours when they run out.
#pragma once

#include "analyse/symbols/code.h"

enum { TIMELINE_COLUMNS = 256, COLUMN_MOST_SHARES = 1000 };

struct share {
  const struct stack *stack;
  uint64_t bytes;
};

// The shares leave out what pools cache, and sites with less than a thousandth of the total.
struct column {
  uint64_t total, cached;
  size_t users; // stretches in which nothing changed share a column
  LIST(struct share) shares;
};

// It starts zeroed. A position is a time if the process is timed, and else the number of a change.
struct timeline {
  uint64_t start;
  unsigned shift; // a stretch is this power of two long
  size_t count;
  struct column *columns[TIMELINE_COLUMNS];
};

// Where the stretch that has no column yet ends.
static inline uint64_t timeline_next(const struct timeline *timeline) {
  return timeline->start + ((timeline->count + 1ull) << timeline->shift);
}

// Gives that stretch `highest`, and those after it that end by `position`, `level`. Takes over both.
void timeline_advance(struct timeline *timeline, uint64_t position, struct column *highest,
                      struct column *level);
// Takes over `column`. There must be room.
void timeline_add(struct timeline *timeline, struct column *column);
void timeline_free(struct timeline *timeline);
