// The reference counts of one mapping, as OpenACC and OpenMP define them.
//
// The model's present table and the one behind --pretend-device both count with these, so they agree. Each
// function takes a mapping event.
#pragma once

#include "format/event.h"

struct presence {
  uint64_t dynamic, structured;
  uint64_t construct; // the last one that counted, with its thread, for MAPPING_ONCE
  bool associated;
};

// Whether the event changes a count. It also notes the event's construct, whose later items then may not.
static inline bool presence_counts(struct presence *presence, const struct event *event) {
  uint64_t construct = (uint64_t)event->thread << 32 | event->mapping.construct;
  bool is_repeated = (event->mapping.mode & MAPPING_ONCE) && presence->construct == construct;
  presence->construct = construct;
  return !is_repeated && !(event->mapping.mode & MAPPING_UNCOUNTED);
}

static inline uint64_t *presence_counter_for(struct presence *presence, const struct event *event) {
  return event->mapping.mode & MAPPING_STRUCTURED ? &presence->structured : &presence->dynamic;
}

// For data that was not present.
static inline struct presence presence_begin(const struct event *event) {
  struct presence presence = {.associated = event->mapping.mode & MAPPING_ASSOCIATED};
  *presence_counter_for(&presence, event) = 1;
  presence_counts(&presence, event);
  return presence;
}

// For data that is already present. True if it gained a reference.
static inline bool presence_enter(struct presence *presence, const struct event *event) {
  if (!presence_counts(presence, event)) return false;
  *presence_counter_for(presence, event) += 1;
  return true;
}

// True if the mapping is gone.
static inline bool presence_leave(struct presence *presence, const struct event *event) {
  unsigned mode = event->mapping.mode;
  uint64_t *count = presence_counter_for(presence, event);
  bool counts = presence_counts(presence, event);
  if (mode & (MAPPING_ASSOCIATED | MAPPING_REPORTED)) return true;
  if (mode & MAPPING_FINALIZE) {
    // An uncounted member's delete leaves the last reference for its structure's own entry to drop.
    bool leaves_one = *count && (mode & MAPPING_UNCOUNTED);
    *count = leaves_one;
  } else if (counts && *count) {
    *count -= 1;
  }
  return !presence->dynamic && !presence->structured && !presence->associated;
}
