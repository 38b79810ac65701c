// Takes in the records that say what a recording's numbers and addresses mean.
#pragma once

#include "format/description.h"
#include "format/event.h"

struct process;

// False if the record makes no sense.
bool descriptions_learn(struct process *process, const struct record_head *record);
