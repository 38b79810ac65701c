// Makes facts of what the watcher found among a program's loads and stores.
#pragma once

#include "format/description.h"

struct process;

// The variant of FACT_MISSING_UPDATE and FACT_SUSPECTED_UPDATE.
enum stale_side { STALE_ON_HOST, STALE_ON_DEVICE };
// The variant of FACT_OUTSIDE_SECTION.
enum section_end { PAST_SECTION, BEFORE_SECTION };

// False if the replay must stop at this record.
bool conflicts_learn(struct process *process, const struct conflict_description *conflict);
