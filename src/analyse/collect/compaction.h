// Keeps a live process's recording within its limit. Past that, the file holds only a summary, which is
// written again from time to time and at the end. The model has seen every event, so the findings are the
// same.
#pragma once

#include "analyse/collect/feed.h"

struct compaction {
  char *path; // of the recording; NULL if none is kept
  uint64_t limit;
  bool has_begun;
  double next_time;
  uint64_t position; // in the spool, at the last summary
};

// Call it between turns. False if the recording could not be written.
bool compaction_tend(struct compaction *compaction, struct feed *feed, struct error *error);

// As feed_finish.
bool compaction_finish(struct compaction *compaction, struct feed *feed, struct process_end end,
                       struct error *error);
