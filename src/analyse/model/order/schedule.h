// The recent work of a set of streams, with its order and its accesses. A process has one schedule for the
// work that runs, and each captured graph has its own.
#pragma once

#include "analyse/model/order/uses.h"

enum { MOST_OPERATIONS = 1 << 15, MOST_USES = 1 << 17 };

// An operation's accesses are expected before this many more have begun. For a launch, they are counted from
// when the host has waited for it.
enum { USUAL_DELAY = 256 };

// It starts zeroed, but for `by_number`.
struct schedule {
  struct clocks clocks;
  struct uses uses;
  struct operation *oldest, *youngest;
  const struct operation *delayed; // the one that is USUAL_DELAY before the youngest, or else the oldest
  size_t operation_count, delay;
  struct rangemap *by_number; // the operations of all the process's schedules
};

// Remembers the track's latest step as an operation, and forgets the oldest ones if there are too many.
struct operation *schedule_add(struct schedule *schedule, const struct track *track, uint64_t number,
                               const struct operation_label *label);

// Whether some race may have been missed for want of memory or time.
bool schedule_is_incomplete(const struct schedule *schedule);

void schedule_free(struct schedule *schedule);
