// Sets of byte ranges that do not overlap: rangemaps, by start, of structures that begin with a struct span.
#pragma once

#include "base/rangemap.h"

#include <stdbool.h>

struct span {
  uint64_t start, end;
};

static inline struct span span_at(uint64_t start, uint64_t bytes) {
  return (struct span){start, start + bytes < start ? UINT64_MAX : start + bytes};
}
static inline uint64_t span_bytes(struct span span) { return span.end - span.start; }
static inline bool span_holds(struct span outer, struct span inner) {
  return outer.start <= inner.start && inner.end <= outer.end;
}

// The lowest member that shares a byte with `span`, or NULL.
static inline void *spans_overlapping(const struct rangemap *spans, struct span span) {
  if (span.start >= span.end) return NULL;
  struct span *member = rangemap_at_or_below(spans, span.start).value;
  if (member && member->end > span.start) return member;
  member = rangemap_at_or_above(spans, span.start).value;
  return member && member->start < span.end ? member : NULL;
}
