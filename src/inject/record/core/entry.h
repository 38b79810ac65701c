// What entry.S provides, and what it calls.
#pragma once

#define ENTRY_HANDOUT_COUNT 4096
#define ENTRY_HANDOUT_BYTES 16
#define ENTRY_POOL_COUNT 64
#define ENTRY_UNKNOWN_COUNT 1024

#ifndef __ASSEMBLER__
#include "calling.h"

#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

// An intercepted call's arguments, as they lie on the stack.
struct call_frame {
  uint64_t registers[REGISTER_ARGUMENTS];
  uint64_t return_address;
  uint64_t stacked[];
};

extern const char entry_handouts[ENTRY_HANDOUT_COUNT * ENTRY_HANDOUT_BYTES];

// Calls `function` with the first `words` integer arguments of `frame`.
uint64_t entry_forward(const struct call_frame *frame, void *function, size_t words);

// The same two for a function whose signature is not known. They pass on every register that can hold an
// argument or a result, and eight words of the stack.
extern const char entry_pools[ENTRY_POOL_COUNT * ENTRY_HANDOUT_BYTES];
extern const char entry_unknowns[ENTRY_UNKNOWN_COUNT * ENTRY_HANDOUT_BYTES];
uint64_t entry_forward_whole(struct call_frame *frame, void *function);

// `entry` is a row of the call table, or the table's length plus a handout's number.
uint64_t call_intercept(struct call_frame *frame, uint32_t entry);
// `entry` counts through entry_pools, and then through entry_unknowns.
__attribute__((used)) uint64_t call_intercept_whole(struct call_frame *frame, uint32_t entry);
// An exception is leaving the innermost call. Only some processors need to be told.
void call_abandon(void);
void *lookup_decide_dlsym(struct call_frame *frame);
void *lookup_decide_dlopen(struct call_frame *frame);
void *lookup_decide_dlmopen(struct call_frame *frame);
#endif
