// Finds the block barriers at which threads could be found waiting at the same time.
//
// Two barriers are rivals if, from some point, either can be the next. Most have none, and need no check.
// A group of rivals is told apart by codes, which the threads compare one bit to a round of the barrier.
//
// The same goes for all the instructions at which a warp's lanes wait for each other. Rivals that wait for
// different lanes could wait for ever, and are watched.
#pragma once

#include "inject/kernels/ptx/values.h"

enum { FIRST_WITH_INDEPENDENT_LANES = 70 }; // an architecture

struct barrier {
  uint32_t group; // from 1; 0 if the statement is not a barrier to be rewritten
  uint32_t rounds, code;
  bool is_judged; // barrier.sync may rightly meet any other, so it only keeps in step
  bool is_watched;
};

// One for each statement, released with free(). `linked` says that the unit's calls may lead into others.
struct barrier *barriers_plan(const struct unit *unit, const struct values *values, bool linked);

// Whether the call goes to one of the driver's own functions, which neither wait nor write our memory.
bool barriers_is_system_call(const struct unit *unit, const struct statement *call);

// The mask of an instruction at which the lanes that it names wait for each other; otherwise NULL.
const struct ptx_operand *barriers_mask_of(const struct unit *unit, const struct statement *statement);
static inline bool mask_is_full(const struct unit *unit, const struct values *values,
                                const struct ptx_operand *mask) {
  mask = values_source(values, unit, mask);
  return !mask->reference_count && (uint32_t)mask->number == UINT32_MAX;
}
