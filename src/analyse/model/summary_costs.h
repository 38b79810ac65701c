// Reads the parts of a summary that say where memory and time went. Each is false for a malformed record.
#pragma once

#include "format/description.h"
#include "format/event.h"

struct process;

enum { SUMMARY_HOLDER = 3, SUMMARY_COLUMN = 4, SUMMARY_COST = 7, SUMMARY_WASTE = 5 }; // numbers, at least

bool summary_costs_learn_holder(struct process *process, const struct description *description);
bool summary_costs_learn_column(struct process *process, const struct description *description);
bool summary_costs_learn_cost(struct process *process, const struct description *description);
bool summary_costs_learn_waste(struct process *process, const struct description *description);
