#include "inject/watch/reports.h"

#include "inject/watch/launches.h"

enum { MOST_REPORTS = 4096, PLACE_COUNT = 2 * MOST_REPORTS };
static struct reported {
  uintptr_t caller;
  uint64_t cause;
} reported[PLACE_COUNT]; // an open hash table
static size_t count;

bool reports_is_new(struct access access, uint64_t cause) {
  size_t place = (access.caller + cause * 613) % PLACE_COUNT;
  for (; reported[place].caller; place = (place + 1) % PLACE_COUNT)
    if (reported[place].caller == access.caller && reported[place].cause == cause) return false;
  if (count == MOST_REPORTS) {
    watch_stop("there were too many findings");
    return false;
  }
  count++;
  reported[place] = (struct reported){access.caller, cause};
  return true;
}

void reports_add(struct conflict_description conflict, struct access access, const struct mapping *mapping) {
  conflict.count = 1;
  conflict.first.stack = recorder->stack_from(access.caller);
  if (!this_thread.is_device) conflict.first.mode |= ACCESS_BY_HOST;
  if (mapping) {
    conflict.mapping_start = mapping->start;
    conflict.mapping_bytes = mapping->end - mapping->start;
    conflict.map_stack = mapping->stack;
    conflict.unmap_stack = mapping->unmap_stack;
    conflict.variable = mapping->name;
    conflict.position = clause_position_to_number(mapping->position);
    if (mapping->is_declared ? launches_are_openmp() : mapping->is_openmp)
      conflict.flags |= CONFLICT_IN_OPENMP;
  }
  recorder->report(&conflict);
}
