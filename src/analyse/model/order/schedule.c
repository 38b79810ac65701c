#include "analyse/model/order/schedule.h"

#include <stdlib.h>

static void forget_oldest(struct schedule *schedule) {
  struct operation *operation = schedule->oldest;
  schedule->oldest = operation->next;
  if (!schedule->oldest) schedule->youngest = NULL;
  if (schedule->uses.oldest_open == operation) schedule->uses.oldest_open = operation->next;
  if (schedule->delayed == operation) {
    schedule->delayed = operation->next;
    schedule->delay--;
  }
  schedule->operation_count--;
  // Only a damaged recording uses a number twice, and then neither operation can be found any more.
  rangemap_remove(schedule->by_number, operation->number);
  uses_remove(&schedule->uses, &schedule->clocks, operation);
  onset_release(&operation->onset);
  free(operation);
}

static bool is_open(const struct schedule *schedule, const struct operation *operation) {
  if (operation == schedule->delayed) return true;
  const struct point *point = &operation->onset.point;
  bool is_launch = operation->label.side.racer == RACER_KERNEL || operation->label.side.racer == RACER_GRAPH;
  return is_launch && !onset_host_knew(&schedule->delayed->onset, point->track, point->time);
}

// For a schedule that has just got its youngest operation.
static void close_old_operations(struct schedule *schedule) {
  struct uses *uses = &schedule->uses;
  if (!schedule->delayed) schedule->delayed = uses->oldest_open = schedule->youngest;
  if (schedule->delay < USUAL_DELAY)
    schedule->delay++;
  else
    schedule->delayed = schedule->delayed->next;
  while (!is_open(schedule, uses->oldest_open)) uses->oldest_open = uses->oldest_open->next;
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
  close_old_operations(schedule);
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
