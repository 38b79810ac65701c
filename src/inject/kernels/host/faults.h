// Reads the faults that kernels have logged, and records those that do not follow from another. Everything
// here needs the lock.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/host/allocations.h"

// Records each new fault once, and answers kernels' questions. It does not wait, so it works while a kernel
// hangs.
void faults_collect(struct context *context);
// Once all the context's work is done: adds how often each fault happened, and empties the log.
void faults_settle(struct context *context);

// Whether a call's result says that a kernel has trapped, which ends all kernels of its context.
bool faults_is_trap(uint32_t result);
// After a call that gave `result`, which may say that a kernel has trapped. The context may be NULL.
void faults_after_failure(struct context *context, uint32_t result);

// For what the host itself finds. `launch` is the number of the call site to blame, or 0.
void faults_report_for_allocation(const struct allocation *allocation, struct kernel_fault fault,
                                  uint64_t launch);
