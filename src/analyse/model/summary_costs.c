#include "analyse/model/summary_costs.h"

#include "analyse/model/process.h"

// A pool that only a later version has is skipped.
bool summary_costs_learn_memory_use(struct process *process, const struct memory_use_description *use) {
  struct process_history *outcome = process->outcome;
  if (!*use->pool) {
    outcome->peak.outside = use->in_use_at_peak;
    outcome->last.outside = use->in_use_at_end;
    return true;
  }
  unsigned pool = pool_of(handle_type_named(use->pool));
  if (pool == NO_POOL) return true;
  outcome->pools |= 1u << pool;
  outcome->peak.in_use[pool] = use->in_use_at_peak;
  outcome->last.in_use[pool] = use->in_use_at_end;
  outcome->peak.reserved[pool] = use->reserved_at_peak;
  outcome->last.reserved[pool] = use->reserved_at_end;
  return true;
}

static struct memory_breakdown *breakdown_of(struct process *process) {
  if (!process->outcome->breakdown) process->outcome->breakdown = NEW(struct memory_breakdown);
  return process->outcome->breakdown;
}

bool summary_costs_learn_holder(struct process *process, const struct holder_description *described) {
  const struct stack *stack = process_stack(process, described->stack);
  if (!stack) return false;
  struct memory_breakdown *breakdown = breakdown_of(process);
  *LIST_ADD(breakdown->holders) =
      (struct holder){.stack = stack, .at_peak = described->bytes_at_peak, .at_end = described->bytes_at_end};
  return true;
}

bool summary_costs_learn_column(struct process *process, const struct column_description *described) {
  struct timeline *timeline = &breakdown_of(process)->timeline;
  if (timeline->count == TIMELINE_COLUMNS || described->timeline_shift >= 64) return false;
  timeline->start = described->timeline_start;
  timeline->shift = (unsigned)described->timeline_shift;
  struct column *column = NEW(struct column);
  *column = (struct column){.total = described->total, .cached = described->cached};
  timeline_add(timeline, column);

  const struct stored_share *shares = (const struct stored_share *)described->shares.items;
  for (size_t i = 0; i < described->shares.count / STORED_SHARE_NUMBERS; i++) {
    const struct stack *stack = process_stack(process, shares[i].stack);
    if (!stack) return false;
    *LIST_ADD(column->shares) = (struct share){stack, shares[i].bytes};
  }
  return true;
}

// In these two, a kind that only a later version has is skipped.

bool summary_costs_learn_cost(struct process *process, const struct cost_description *described) {
  if (!described->count) return false;
  struct cost cost = {.key = {.kind = described->kind, .name = process_keep_text(process, described->name)},
                      .count = described->count,
                      .total = described->total,
                      .least = described->least,
                      .most = described->most,
                      .bytes = described->bytes};
  if (cost.key.kind == COST_CONSTRUCT) {
    cost.key.stack = process_stack(process, described->stack);
    if (!cost.key.stack) return false;
  }
  if (cost.key.kind < COST_KIND_COUNT) costs_add(&process->costs, cost);
  return true;
}

bool summary_costs_learn_waste(struct process *process, const struct waste_description *described) {
  struct waste waste = {.key = {.kind = described->kind, .stack = process_stack(process, described->stack)},
                        .count = described->count,
                        .bytes = described->bytes,
                        .is_needed = described->is_needed};
  if (!waste.key.stack) return false;
  if (waste.key.kind < WASTE_KIND_COUNT) costs_add_waste(&process->costs, waste);
  return true;
}
