// Which ranks of a parallel job a finding is on, and the ranks that stand out.
#pragma once

#include "analyse/findings/findings.h"

void ranks_count_occurrences(struct finding *finding, struct rank rank, const struct fact *fact);

// Puts each finding's ranks in order and in words. Notes the ranks that are missing, and those whose memory
// or time is far from the others'.
void ranks_conclude(struct findings *findings);
