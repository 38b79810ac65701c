// Calls of the routines from one function's added code.
//
// A call needs no free register, predicate or scoreboard, and may be made anywhere: it waits for all that is
// in flight, and saves on the stack what it uses. The lanes that make it together return together.
#pragma once

#include "inject/kernels/machine/cubin/rewrite.h"
#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/routines/routines.h"

// Calls leave alone this many bytes below the stack pointer, for the caller's own spills.
enum { CALLER_SPILL_BYTES = 32 };

// The text of the function that is being patched, to which calls are appended.
typedef LIST(encoding) encoding_list;

struct routine_calls;

// `state` is where the unit's state constant lies. NULL, with the reason, if this code cannot call routines:
// its wgmma uses their registers, or it leaves them no convergence barrier.
struct routine_calls *routine_calls_begin(const struct routines *routines, const struct code *code,
                                          struct cubin_constant state, struct error *error);

// An access of at most 16 bytes.
struct checked_access {
  uint32_t site;
  uint32_t how; // the HOW_ flags of protocol.h, with the alignment
  uint8_t bytes;
  // The address is this register plus the offset. It is a pair, or a single one with HOW_SHARED and
  // HOW_LOCAL.
  uint8_t address;
  int32_t offset; // of at most 24 bits
  // One of P0 to P6. Before the call it holds in the lanes to check, and afterwards in those whose access
  // must be dropped.
  uint8_t predicate;
};

// Appends a call that gives the exact verdict, reports a fault, and marks what a right access writes. It
// changes nothing but the predicate, and leaves nothing in flight.
void routine_calls_check(struct routine_calls *calls, encoding_list *text,
                         const struct checked_access *access);

// Appends the routines that were called, and frees `calls`. Gives the bytes of stack that they need below the
// stack pointer, which include CALLER_SPILL_BYTES, or 0 if there was no call.
uint32_t routine_calls_end(struct routine_calls *calls, encoding_list *text);
