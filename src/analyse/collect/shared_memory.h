// Finds `requires unified_shared_memory` in the source of a program whose compiler left no sign of it.
#pragma once

#include "analyse/collect/feed.h"

// If the directive is there, this records a gap that withdraws the process's faults in OpenMP mappings. The
// process must have been judged, and its stacks symbolised.
void shared_memory_review(struct feed *feed, const struct process_history *process);
