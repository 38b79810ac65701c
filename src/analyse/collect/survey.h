// Looks at the files behind a process's trouble in starting, while they are still there, and adds what it
// finds to the recording. A report then needs nothing but the recording. For a healthy process it does
// nothing.
#pragma once

#include "analyse/collect/feed.h"

void survey_process(struct feed *feed, const struct process_history *process);
