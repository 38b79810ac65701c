// The flag by which a thread block learns that one of its threads has left a tag in shared memory
// (tag_memory.h).
//
// If the threads meet only at plain barriers, each keeps the flag in a predicate, and the barriers are made
// to reduce it. Otherwise it is kept in global memory, which costs a load for each stretch.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass spreading_pass;

// Brings the predicate #spreading up to date.
void spreading_put_test(struct writer *writer);
// Sets the flag if #p.
void spreading_put_start(struct writer *writer);

// Whether the statement is a barrier that has to pass the flag on.
bool spreading_replaces(const struct writer *writer, const struct statement *statement);
void spreading_write_barrier(struct writer *writer);
