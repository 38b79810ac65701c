// Checks that copies and fills stay inside live allocations.
#pragma once

#include "analyse/model/facts.h"

struct action;
struct process;

void transfers_check(struct process *process, const struct action *action);

// For a range that is given as an offset from `base`. NULL unless that is in an allocation of CUDA's that it
// overruns.
struct fact *transfers_check_range(struct process *process, const struct action *action, uint64_t base,
                                   uint64_t offset, uint64_t bytes, bool is_written);
