// The moments when a context's work is known to be done, which is when faults are counted and guards read:
// synchronisations, the context's end, and the program's. Everything but waits_forward needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// For work of ours that has been queued in one of the program's streams.
void waits_note_work(struct context *context, uint64_t stream);
// Round a launch of the program's, during which the lock is given up. The second takes the context's serial
// number, since the context may be gone.
void waits_begin_launch(struct context *context, uint64_t stream);
void waits_end_launch(uint64_t serial);

// Makes a call that returns once this stream's work is done, or with no stream, the current context's.
uint32_t waits_forward(struct checked_call *call, uint64_t stream);
// Waits for this context, or with 0 for all, and gives up the lock meanwhile.
uint32_t waits_for_contexts(uint64_t handle);

// Sees that faults come out even if the program hangs, or exits without waiting.
void waits_start_watching(void);
