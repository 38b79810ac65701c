// Calls that a spool's reader has gone past although they have not returned, so that one thread's long call
// does not hold up the analysis of the others.
//
// Such a call's event stays where it is in the order of events, and is passed on as a success. If the call
// then fails, or the process ends inside it, a further event says so. Until then its segment is pinned, as
// the result will be written there.
#pragma once

#include "base/memory.h"
#include "format/spool.h"

struct slow_call {
  struct timed_event event;
  size_t extent;      // of its segment
  void *page;         // a mapping of its own, which outlasts the reader's
  const char *record; // in that
};

// It starts zeroed.
struct slow_calls {
  LIST(struct slow_call) open;
  struct timed_event latest; // what the last span points to
};

// Takes on the event at `offset` in the segment at `extent`, and gives what to pass on for it. Nothing if it
// has to be waited for after all.
struct record_span slow_calls_add(struct slow_calls *calls, struct spool_header *header, int file,
                                  size_t extent, size_t offset);

// The event for one call that has failed since, or with `to_the_end` also for one that never returned.
struct record_span slow_calls_next_outcome(struct slow_calls *calls, struct spool_header *header,
                                           bool to_the_end);

void slow_calls_free(struct slow_calls *calls);
