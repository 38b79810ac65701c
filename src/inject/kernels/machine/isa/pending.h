// Which registers instructions of variable latency may still read or write, for liveness.c.
#pragma once

#include "inject/kernels/machine/isa/code.h"

// After the scoreboards comes a place for the instructions that have none.
enum { WITHOUT_SCOREBOARD = SCOREBOARD_COUNT };

struct pending {
  struct register_set writes[SCOREBOARD_COUNT + 1], reads[SCOREBOARD_COUNT + 1];
  uint8_t scoreboards; // those that may be busy
};

// The state at the start of each block, which the caller frees.
struct pending *pending_at_blocks(const struct code *code, bool is_kernel);

// Turns the state before the instruction into that after it.
void pending_pass(struct pending *pending, const struct instruction *instruction);
