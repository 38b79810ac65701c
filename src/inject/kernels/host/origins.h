// Remembers what each cubin was compiled or linked from: its origin. That goes to disk too, since programs
// keep cubins from one run to the next. For any thread.
//
// An origin never changes, and lasts as long as the process. It has parts, or else `why_none`.
#pragma once

#include "inject/kernels/host/sources.h"

// NULL if the cubin's making was not seen, in this run or an earlier one.
const struct sources *origins_find(struct slice cubin);
// Takes over `inputs`, and gives the cubin's origin, which is the first that was added. NULL if the inputs
// tell nothing.
const struct sources *origins_add(struct slice cubin, struct sources inputs);
