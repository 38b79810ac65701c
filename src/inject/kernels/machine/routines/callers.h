// Tells the host which calls led to a fault in a separately compiled function, as with -G and -rdc.
//
// When such a function has logged a fault, it leaves a trail in two uniform registers: the lowest stack
// pointer that a caller can have, and the number of the fault's trace. Each call returns through a test of
// the first. If that holds, a routine adds the call to the log, and the trail moves up to that caller's own
// callers. The standard way of calling keeps nothing in uniform registers across a call.
#pragma once

#include "inject/kernels/machine/patch/trampolines.h"

typedef LIST(uint32_t) call_list;

// The indexes of the calls to follow. The caller frees the result's items.
call_list callers_find(const struct check_target *target, const struct code *code);

// The calls get the sites from `first_site` on. Their new places are added to `copies`.
void callers_emit(const struct check_target *target, const struct code *code, const call_list *calls,
                  uint32_t first_site, instruction_copies *copies);

// Whether the function's faults leave a trail.
bool callers_are_traced(const struct check_target *target, const struct code *code);

// These two stand round a call of a routine, with the word at that offset from the stack pointer to
// themselves. They overwrite the four registers from `first`, and the predicate.
void emit_before_faults(const struct check_target *target, int32_t saved_count, unsigned first,
                        unsigned predicate);
void emit_after_faults(const struct check_target *target, int32_t saved_count, unsigned first,
                       unsigned predicate);
