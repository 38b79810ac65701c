// Plans the checks of a thread block's barriers, and of the instructions at which a warp's lanes wait.
//
// Two barriers are rivals if, from some point, either can be the next, so that threads could be waiting at
// both at once. Most have no rival, and need no check. Each of a group of rivals gets a code, and is replaced
// by several rounds of a barrier, in each of which the threads compare one bit of their codes.
//
// Where rivals wait for different lanes of a warp, they could wait for ever.
// Those are watched for a deadlock.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

enum { FIRST_WITH_INDEPENDENT_LANES = 70 }; // an architecture

// The plan for one statement.
struct barrier {
  uint32_t group; // from 1; 0 unless it is a barrier that is replaced by rounds
  uint32_t rounds;
  uint32_t code;
  bool is_aligned; // all threads must come to this very one; barrier.sync may rightly meet any other
  bool is_watched;
};

void barriers_plan(struct analysis *analysis);

// The mask of an instruction at which the lanes that it names wait for each other; otherwise NULL.
const struct ptx_operand *barriers_mask_of(const struct unit *unit, const struct statement *statement);
// Whether such a mask always names the whole warp.
bool barriers_mask_is_full(const struct analysis *analysis, const struct ptx_operand *mask);
