// Carries the gaps that a run's processes note in the control file into the recording.
//
// A program or library that was not followed is examined while the run goes on, since a script may remove or
// rebuild it. One that has no GPU code is left out.
#pragma once

#include "analyse/collect/feed.h"

// It starts zeroed.
struct gap_review {
  enum gap_finding { GAP_UNEXAMINED, GAP_WITH_GPU_CODE, GAP_WITHOUT_GPU_CODE } findings[CONTROL_GAP_LIMIT];
};

void gaps_examine_new(struct gap_review *review, const struct control *control);
void gaps_describe(struct gap_review *review, const struct control *control, struct feed *feed);
