#include "analyse/model/order/schedule.h"

#include <stdlib.h>

static void forget_oldest(struct schedule *schedule) {
  struct operation *operation = schedule->oldest;
  schedule->oldest = operation->next;
  if (!schedule->oldest) schedule->youngest = NULL;
  schedule->operation_count--;
  // Only a damaged recording uses a number twice, and then neither operation can be found any more.
  rangemap_remove(schedule->by_number, operation->number);
  uses_remove(&schedule->uses, &schedule->clocks, operation);
  onset_release(&operation->onset);
  free(operation);
}

struct operation *schedule_add(struct schedule *schedule, const struct track *track, uint64_t number,
                               const struct operation_label *label) {
  while (schedule->operation_count >= MOST_OPERATIONS || schedule->uses.count > MOST_USES)
    forget_oldest(schedule);

  struct operation *operation = NEW(struct operation);
  *operation =
      (struct operation){.number = number, .label = *label, .onset = clocks_onset(&schedule->clocks, track)};
  if (schedule->youngest)
    schedule->youngest->next = operation;
  else
    schedule->oldest = operation;
  schedule->youngest = operation;
  schedule->operation_count++;
  rangemap_put(schedule->by_number, number, operation);
  return operation;
}

bool schedule_is_incomplete(const struct schedule *schedule) {
  return schedule->clocks.has_forgotten || schedule->uses.has_given_up;
}

void schedule_free(struct schedule *schedule) {
  while (schedule->oldest) forget_oldest(schedule);
  uses_free(&schedule->uses);
  clocks_free(&schedule->clocks);
}
