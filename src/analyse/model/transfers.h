// Checks that copies and fills stay inside live blocks.
#pragma once

#include "analyse/model/facts.h"

struct process;
struct step;

void transfers_check(struct process *process, const struct step *step);

// For a range that is given as an offset from `base`. NULL unless that is in a CUDA block that it overruns.
struct fact *transfers_check_range(struct process *process, const struct step *step, uint64_t base,
                                   uint64_t offset, uint64_t bytes, bool written);
