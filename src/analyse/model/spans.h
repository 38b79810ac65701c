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

// The lowest member that shares a byte with `*rest`, or NULL. `*rest` becomes what lies above that member.
static inline void *spans_next(const struct rangemap *spans, struct span *rest) {
  struct span *member = spans_overlapping(spans, *rest);
  if (member) rest->start = member->end;
  return member;
}

// Each member that shares a byte with `range`, from the lowest. The body may remove the member.
#define SPANS_EACH(type, member, spans, range)                                                               \
  for (struct span member##_rest = (range), *member##_once = &member##_rest; member##_once;                  \
       member##_once = NULL)                                                                                 \
    for (type *member = spans_next(spans, &member##_rest); member; member = spans_next(spans, &member##_rest))
