// Reads the parts of a summary that say where memory and time went. Each is false for a malformed record.
#pragma once

#include "format/summary.h"

struct process;

bool summary_costs_learn_memory_use(struct process *process, const struct memory_use_description *use);
bool summary_costs_learn_holder(struct process *process, const struct holder_description *described);
bool summary_costs_learn_column(struct process *process, const struct column_description *described);
bool summary_costs_learn_cost(struct process *process, const struct cost_description *described);
bool summary_costs_learn_waste(struct process *process, const struct waste_description *described);
