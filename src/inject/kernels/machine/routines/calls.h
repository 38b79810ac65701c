// Calls of the routines from one function's added code.
//
// A call may be made anywhere: it waits for all that is in flight, and saves on the stack what it uses. The
// lanes that make it together return together. It judges one lane at a time, and takes microseconds for each.
#pragma once

#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/patch/checks.h"
#include "inject/kernels/machine/ranges/shared_offsets.h"
#include "inject/kernels/machine/routines/poison.h"
#include "inject/kernels/machine/routines/routines.h"
#include "inject/kernels/machine/routines/shared_layout.h"

// The target and the code must outlive the result, and its `calls` is not read. NULL, with the reason, if the
// code's wgmma uses the routines' registers.
struct routine_calls *routine_calls_begin(const struct routines *routines, const struct check_target *target,
                                          const struct code *code, struct error *error);

// Emits the routines that were called, where control cannot fall into them, and frees `calls`. Gives the
// bytes that they need below the stack pointer, which include PATCHER_STACK_BYTES, or 0 if there was no call.
uint32_t routine_calls_end(struct routine_calls *calls);

// What the checks of shared memory know of the function.
const struct shared_layout *routine_calls_shared_layout(const struct routine_calls *calls);
struct poison_plan *routine_calls_poison_plan(struct routine_calls *calls);
struct shared_offsets routine_calls_shared_offsets(struct routine_calls *calls,
                                                   const struct instruction *access);

// An access of at most 16 bytes.
struct routine_check {
  uint32_t site;
  uint32_t how; // the HOW_ flags of protocol.h, with the alignment
  uint32_t bytes;
  unsigned address; // a pair, of which a shared or local address needs only the first register
  unsigned scratch; // a pair that is overwritten, and may be the same one
  // Before the call this holds in the lanes to check, and afterwards in those whose access must be dropped.
  unsigned predicate;
};

// Emits a call that gives the exact verdict, reports a fault, and marks what a right access writes.
void routine_calls_check(struct routine_calls *calls, const struct routine_check *check);

// False if the routines were assembled without that for copies.
bool routine_calls_can_check_copies(const struct routine_calls *calls);

// The offset from the stack pointer of a place for this tensor load's memo (arguments.h). Nothing else is
// kept there, but a few loads share each place, and it starts out with whatever the stack held.
int32_t routine_calls_memo(const struct routine_calls *calls, const struct instruction *load);

// For a bulk or tensor copy: first each of its COPY_ arguments (arguments.h) is passed, and then the call is
// made. Its `how` has the COPY_ flags, and its `bytes` is 0.
void routine_calls_pass(struct routine_calls *calls, int32_t argument, unsigned source);
void routine_calls_check_copy(struct routine_calls *calls, const struct routine_check *check);

// For a call that has returned. Its `address` holds the number of the first trace to look at.
void routine_calls_note_caller(struct routine_calls *calls, const struct routine_check *check);
