// Writes a stretch: a run of straight-line code whose accesses are checked in one batch at its start.
//
// The instructions that work out the addresses are moved up with the checks. The rest stay together and in
// order, so the assembler fuses and rounds the arithmetic as it would have done.
#pragma once

#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/ptx/writer.h"

enum { MOST_STRETCH_STATEMENTS = 512 };

enum movement {
  MOVEMENT_STAYS,
  MOVEMENT_POSSIBLE, // it could go before all that stay, but no check needs it to
  MOVEMENT_MOVES,    // it goes before the checks
};

struct check_list {
  struct check items[MOST_CHECKS];
  size_t count;
};

struct stretch {
  const struct statement *first;
  size_t length;
  uint8_t movements[MOST_STRETCH_STATEMENTS]; // an enum movement for each statement
  struct check_list checks;                   // those that are made at its start
  struct check_list deferred;                 // those of deferred.h, each made beside its access
  unsigned slot_count;
};

// Finds the longest stretch that starts at this statement, which may have no length; stretch_plan.c.
void stretches_plan(struct writer *writer, const struct statement *first, struct stretch *stretch);
// Plans and writes that stretch, and gives its length.
size_t stretches_write(struct writer *writer, const struct statement *first);
