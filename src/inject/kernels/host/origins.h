// Remembers what each cubin was made from. That goes to disk too, as programs cache cubins. For any thread.
//
// An origin never changes, and lasts as long as the process. It has parts, or else `why_none`.
#pragma once

#include "inject/kernels/host/sources.h"

// NULL if the cubin's making was not seen, in this run or an earlier one.
const struct sources *origins_find(struct slice cubin);
// Takes over `inputs`, and gives the cubin's origin. The first stands. NULL if the inputs tell nothing.
const struct sources *origins_add(struct slice cubin, struct sources inputs);
