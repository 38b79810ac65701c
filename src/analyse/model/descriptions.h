// Takes in the records that say what a recording's numbers and addresses mean, and hands the other
// descriptions to the parts of the model that they are for.
#pragma once

#include "format/record.h"

struct process;

// Whether this version has a use for that type of record.
bool descriptions_can_learn(uint8_t type);

// False if the record makes no sense, or names something that only a later version knows.
bool descriptions_learn(struct process *process, const struct record_head *record);
