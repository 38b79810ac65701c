// What data clauses and mapping routines copied, added up by stack and variable. Only --profile records it.
#pragma once

#include "analyse/model/facts.h"
#include "format/timing.h"

struct process;

enum direction { DIRECTION_TO_DEVICE, DIRECTION_TO_HOST, DIRECTION_COUNT };

// The copies in one direction. format/timing.h explains the fields.
struct traffic {
  uint64_t count, bytes;
  uint64_t unchanged, unchanged_bytes, uncompared;
};

struct movement {
  const struct stack *stack;
  struct variable variable;
  struct traffic traffic[DIRECTION_COUNT];
};

// It starts zeroed.
struct movements {
  struct table numbers;
  LIST(struct movement) all;
};

void traffic_add(struct traffic *sum, const struct traffic *more);

// Always true, as for any record after which the replay can go on.
bool movements_learn(struct process *process, const struct movement_description *described);
void movements_free(struct movements *movements);
