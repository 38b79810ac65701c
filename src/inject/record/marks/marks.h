// Records what a program says of itself: steps, scopes and the blocks of its pools. For any thread.
// `slot` holds the return address into the program. Nothing here changes errno.
#pragma once

#include "inject/record/core/call.h"

void mark_step(const uint64_t *slot);

// A token of 0 stands for the thread's innermost such scope. `name` may be NULL.
void mark_scope_begin(const uint64_t *slot, uint64_t token, const char *name);
// False if it could not be recorded. `question` is 0, or the number of the file in which the command is to
// answer.
bool mark_scope_end(const uint64_t *slot, uint64_t token, enum scope_end how, uint32_t question);

// `row` is the pool's, such as API_gputally_announced_block. `bytes` is what was asked for.
void mark_block(const uint64_t *slot, int row, enum record_type type, uint64_t address, uint64_t bytes);
void mark_keep(const uint64_t *slot, uint64_t address);
