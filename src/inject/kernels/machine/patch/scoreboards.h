// How the checks share a function's six scoreboards with the program.
#pragma once

#include "inject/kernels/machine/isa/code.h"

struct scoreboard_plan {
  // How much the program would lose if a check waited for each, and so for the program's own work on it.
  uint32_t costs[SCOREBOARD_COUNT];
  uint8_t counted; // those whose count the program reads, to keep asynchronous copies in flight
};

struct scoreboard_plan scoreboards_plan(const struct code *code);

// The compiler leaves an instruction without a scoreboard if a later one in the same queue has one, or if its
// registers are never touched again. A check between the two could not wait for it, so this gives it one. It
// changes the bits in `code`.
void scoreboards_complete(const struct scoreboard_plan *plan, struct code *code);

// The best for a check, at a place where the program is waiting for those in `pending`.
unsigned scoreboards_choose(const struct scoreboard_plan *plan, uint8_t pending);
