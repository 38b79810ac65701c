// Checks and marks the memory that a call of cuBLAS, cuBLASLt or NCCL reads and writes
// (runtimes/library_work.h), in place of looking inside its kernels.
//
// Bounds and lifetime are judged on the host. The rest takes a kernel of ours, which goes in front of the
// first kernel that the call launches in its stream. What is left when the call returns is marked as a copy's
// target would be.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "runtimes/library_work.h"

// These two go round the call, and are called without the lock. struct checker explains their arguments.
void library_calls_begin(const struct checked_call *call, const struct library_work *work, uint64_t caller);
void library_calls_end(enum library_outcome outcome);

// Whether the thread is inside a call whose writes are all known.
bool library_calls_know_writes(void);

// These come before and after the shadow is brought up to date for a launch, and need the lock. The first
// marks the tensors that the call writes whole, which costs nothing if they are new.
void library_calls_mark_tensors(struct context *context, uint64_t stream);
void library_calls_before_launch(struct context *context, uint64_t stream);
