// The routines that patched code calls when an inline check fails. They are the PTX helpers of shadow/, which
// the host assembles once for the GPU. Each function that calls a routine gets a copy of it (calls.h).
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "inject/kernels/machine/isa/architectures.h"

// Whether the cubin has a bulk or tensor copy. Their routine takes twice as long to assemble as all the rest.
bool routines_need_copies(struct slice cubin, const struct architecture *architecture);

// The PTX to assemble, and the options of ptxas to do it with. The result is not to be linked.
struct slice routines_source(const struct architecture *architecture, bool with_copies);
#define ROUTINES_ASSEMBLER_OPTIONS "--maxrregcount=24"

// A function that calls a routine needs this many registers, as the driver counts them.
enum { ROUTINE_REGISTERS = 24 };

struct routines;

// Reads the assembled source, and keeps no pointer into it. Another driver may compile it otherwise, so this
// fails if the code does anything that its callers would not save or undo.
struct routines *routines_open(struct slice cubin, const struct architecture *architecture,
                               struct error *error);
void routines_close(struct routines *routines);
