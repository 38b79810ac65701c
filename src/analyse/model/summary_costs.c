#include "analyse/model/summary_costs.h"

#include "analyse/model/process.h"

static struct memory_story *story_of(struct process *process) {
  if (!process->outcome->story) process->outcome->story = NEW(struct memory_story);
  return process->outcome->story;
}

bool summary_costs_learn_holder(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct holder holder = {process_stack(process, numbers[0]), numbers[1], numbers[2]};
  if (holder.stack) *LIST_ADD(story_of(process)->holders) = holder;
  return holder.stack;
}

bool summary_costs_learn_column(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct timeline *timeline = &story_of(process)->timeline;
  if (timeline->count == TIMELINE_COLUMNS || numbers[1] >= 64) return false;
  timeline->start = numbers[0];
  timeline->shift = (unsigned)numbers[1];
  struct column *column = NEW(struct column);
  *column = (struct column){.total = numbers[2], .cached = numbers[3]};
  timeline_add(timeline, column);
  for (size_t i = SUMMARY_COLUMN; i + 1 < description->number_count; i += 2) {
    struct share share = {process_stack(process, numbers[i]), numbers[i + 1]};
    if (!share.stack) return false;
    *LIST_ADD(column->shares) = share;
  }
  return true;
}

bool summary_costs_learn_cost(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct cost_key key = {numbers[0], table_text(&process->history->code.texts, description->strings[0]),
                         numbers[0] == COST_CONSTRUCT ? process_stack(process, numbers[1]) : NULL};
  if (!numbers[2] || (key.kind == COST_CONSTRUCT && !key.stack)) return false;
  if (key.kind < COST_KIND_COUNT)
    costs_add(&process->costs,
              (struct cost){key, numbers[2], numbers[3], numbers[4], numbers[5], numbers[6]});
  return true;
}

bool summary_costs_learn_waste(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct waste waste = {{numbers[0], process_stack(process, numbers[1])}, numbers[2], numbers[3], numbers[4]};
  if (waste.key.stack && waste.key.kind < WASTE_KIND_COUNT) costs_add_waste(&process->costs, waste);
  return waste.key.stack;
}
