#include "analyse/model/movements.h"

#include "analyse/model/process.h"

#include <stdlib.h>

void traffic_add(struct traffic *sum, const struct traffic *more) {
  sum->count += more->count;
  sum->bytes += more->bytes;
  sum->unchanged += more->unchanged;
  sum->unchanged_bytes += more->unchanged_bytes;
  sum->uncompared += more->uncompared;
}

static struct variable variable_of(struct process *process, const struct movement_description *described) {
  struct variable variable = {.name = process_keep_optional_text(process, described->name),
                              .position = clause_position_from_number(described->position)};
  if (!variable.name) variable.name = rangemap_get(&process->names, described->name_number);
  if (!variable.name) variable.symbol = process_global_at(process, described->address);
  return variable;
}

bool movements_learn(struct process *process, const struct movement_description *described) {
  struct movements *movements = &process->outcome->movements;
  const struct stack *stack = process_stack(process, described->stack);
  // A forked child may end a region whose start only its parent has recorded.
  if (!stack) stack = process->no_stack;
  struct variable variable = variable_of(process, described);
  uint64_t key[] = {(uintptr_t)stack, (uintptr_t)variable.name, (uintptr_t)variable.symbol,
                    described->position};
  size_t number = table_number(&movements->numbers, key, sizeof key);
  if (number == movements->all.count)
    *LIST_ADD(movements->all) = (struct movement){.stack = stack, .variable = variable};

  enum direction direction = described->direction == COPIES_TO_HOST ? DIRECTION_TO_HOST : DIRECTION_TO_DEVICE;
  traffic_add(&movements->all.items[number].traffic[direction],
              &(struct traffic){.count = described->count,
                                .bytes = described->bytes,
                                .unchanged = described->unchanged,
                                .unchanged_bytes = described->unchanged_bytes,
                                .uncompared = described->uncompared});
  return true;
}

void movements_free(struct movements *movements) {
  table_free(&movements->numbers, NULL);
  free(movements->all.items);
}
