// The reference counts of one mapping, as OpenACC and OpenMP define them.
//
// The model's present table and the one behind --pretend-device both count with these, so they agree.
#pragma once

#include "format/record.h"

struct presence {
  uint64_t dynamic, structured;
  uint64_t construct; // the last one that counted, for MAPPING_ONCE
  bool associated;
};

// The three parts of a mapping event's `detail`.
enum { DETAIL_CONSTRUCT_SHIFT = 16, DETAIL_NAME_SHIFT = 40, DETAIL_NUMBER_MASK = 0xFFFFFF };
static inline uint32_t mapping_name_of(const struct event *event) {
  return (uint32_t)(event->detail >> DETAIL_NAME_SHIFT);
}

static inline bool presence_counts(struct presence *presence, const struct event *event) {
  uint64_t construct =
      (uint64_t)event->thread << 32 | (event->detail >> DETAIL_CONSTRUCT_SHIFT & DETAIL_NUMBER_MASK);
  bool repeated = (event->detail & MAPPING_ONCE) && presence->construct == construct;
  presence->construct = construct;
  return !repeated && !(event->detail & MAPPING_UNCOUNTED);
}

static inline struct presence presence_begin(const struct event *event) {
  bool structured = event->detail & MAPPING_STRUCTURED;
  struct presence presence = {!structured, structured, 0, event->detail & MAPPING_ASSOCIATED};
  presence_counts(&presence, event);
  return presence;
}

// For data that is already present. True if it gained a reference.
static inline bool presence_enter(struct presence *presence, const struct event *event) {
  if (!presence_counts(presence, event)) return false;
  ++*(event->detail & MAPPING_STRUCTURED ? &presence->structured : &presence->dynamic);
  return true;
}

// True if the mapping is gone.
static inline bool presence_leave(struct presence *presence, const struct event *event) {
  uint64_t *count = event->detail & MAPPING_STRUCTURED ? &presence->structured : &presence->dynamic;
  bool counts = presence_counts(presence, event);
  if (event->detail & (MAPPING_ASSOCIATED | MAPPING_REPORTED)) return true;
  // An uncounted member's delete leaves the last reference for its structure's own entry to drop.
  if (event->detail & MAPPING_FINALIZE)
    *count = *count && (event->detail & MAPPING_UNCOUNTED);
  else if (counts && *count)
    --*count;
  return !presence->dynamic && !presence->structured && !presence->associated;
}
