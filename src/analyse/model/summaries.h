// Reads a summary, which stands in a recording for all of a process's events. analyse/collect/summary.c
// writes one. Each function is false if the replay must stop at that record.
#pragma once

#include "format/summary.h"

struct process;

bool summaries_learn_totals(struct process *process, const struct totals_description *totals);
bool summaries_learn_count(struct process *process, const struct count_description *counted);
bool summaries_learn_call_count(struct process *process, const struct call_count_description *counted);
bool summaries_learn_use(struct process *process, const struct use_description *described);
bool summaries_learn_fact(struct process *process, const struct fact_description *described);
// These three are of the latest fact.
bool summaries_learn_remark(struct process *process, const struct remark_description *described);
bool summaries_learn_variable(struct process *process, const struct variable_description *described);
bool summaries_learn_problem(struct process *process, const struct problem_description *described);
