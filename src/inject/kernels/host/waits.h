// Follows the program's waits, to know when all of a context's work is done. That ends an epoch, and is when
// faults are counted and guards are read. Everything but waits_forward needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// For work of ours that has been queued in one of the program's streams.
void waits_note_work(struct context *context, uint64_t stream);
// These go round a launch of the program's, during which the lock is given up. The second takes the context's
// serial number, since the context may be gone.
void waits_begin_launch(struct context *context, uint64_t stream);
void waits_end_launch(uint64_t serial);

// Makes a call of the program's that returns once this stream's work is done.
uint32_t waits_forward(struct checked_call *call, uint64_t stream);

// Waits for the context with this handle, and gives up the lock meanwhile.
enum { EVERY_CONTEXT = 0 };
uint32_t waits_for_contexts(uint64_t handle);

// After a wait for all the context's work, during which the lock was kept.
void waits_note_wait(struct context *context, uint32_t result);
