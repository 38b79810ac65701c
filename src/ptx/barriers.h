// Finds the block barriers at which threads could be found waiting at the same time.
//
// Two barriers are rivals if, from some point, either can be the next. Most have none, and need no check.
// A group of rivals is told apart by codes, which the threads compare one bit to a round of the barrier.
#pragma once

#include "ptx/unit.h"

struct barrier {
  uint32_t group; // from 1; 0 if the statement is not a barrier to be rewritten
  uint32_t rounds, code;
  bool is_judged; // barrier.sync may rightly meet any other, so it only keeps in step
};

// One for each statement, released with free(). `linked` says that the unit's calls may lead into others.
struct barrier *barriers_plan(const struct unit *unit, bool linked);

// Whether the call goes to one of the driver's own functions, which neither wait nor write our memory.
bool barriers_is_system_call(const struct unit *unit, const struct statement *call);
