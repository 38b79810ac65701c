// Reads a summary, which stands in a recording for all of a process's events. analyse/collect/summary.c
// writes one.
#pragma once

#include "format/description.h"
#include "format/event.h"

struct process;

enum {
  SUMMARY_TOTALS = 5,
  SUMMARY_USE = 7,
  SUMMARY_FACT = 13,
  SUMMARY_REMARK = 3,
  SUMMARY_SETBACK = 6
}; // numbers

bool summaries_learn_totals(struct process *process, const struct description *description);
bool summaries_learn_amount(struct process *process, const struct description *description);
bool summaries_learn_use(struct process *process, const struct description *description);
bool summaries_learn_fact(struct process *process, const struct description *description);
// These three are of the latest fact.
bool summaries_learn_remark(struct process *process, const struct description *description);
bool summaries_learn_variable(struct process *process, const struct description *description);
bool summaries_learn_setback(struct process *process, const struct description *description);
