// One routine, made ready to be copied into a function. It is private to this folder.
//
// A routine runs for one lane at a time, so none of its branches can split the warp. That lets its
// convergence barriers and yields go, and with them every point at which other lanes could run and meet its
// uniform registers.
#pragma once

#include "inject/kernels/machine/cubin/rewrite.h"
#include "inject/kernels/machine/isa/encoding.h"
#include "inject/kernels/machine/isa/registers.h"
#include "inject/kernels/machine/routines/routines.h"

enum routine_kind { ROUTINE_ACCESS, ROUTINE_COPY, ROUTINE_CALLER, ROUTINE_COUNT };

// The driver counts two registers that code never names.
enum { ROUTINE_NAMED_REGISTERS = ROUTINE_REGISTERS - 2 };

// Control enters at the first instruction, and leaves by running past the last. By then the routine has
// lowered the stack pointer by its frame, and may have left anything in flight, but each such thing has a
// scoreboard.
struct routine {
  LIST(encoding) text;        // empty if it was not assembled
  LIST(uint32_t) state_reads; // the indexes of the instructions that read the state constant
  uint32_t frame_bytes;
  struct register_set written;
};

struct routines {
  struct routine of_kind[ROUTINE_COUNT];
};

// The routine's text for a unit whose state constant lies there. The caller frees it.
encoding *routine_relocate(const struct routine *routine, struct cubin_constant state);
