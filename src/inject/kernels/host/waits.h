// Follows the program's waits, to know when all of a context's work is done. That ends an epoch, and is when
// faults are counted and guards are read. Everything but waits_forward needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// For a context that has no work under way.
void waits_note_idle(struct context *context);
// From now on, kernels that a context does not know of may occupy its processors.
void waits_note_foreign_kernels(void);

// Before a launch that is not being captured: queues the work of ours that has been put off until then.
void waits_prepare_launch(struct context *context, uint64_t stream);
// Before anything else is queued that may hold a stream up, or that the shadow depends on.
void waits_note_work(struct context *context, uint64_t stream);
// These go round a launch of the program's, during which the lock is given up. The first waits for our own
// stream. The second takes the context's
// serial number, since the context may be gone.
void waits_begin_launch(struct context *context, uint64_t stream);
void waits_end_launch(uint64_t serial);

// Makes a call of the program's that returns once this stream's work is done.
uint32_t waits_forward(struct checked_call *call, uint64_t stream);

// Waits for the context with this handle, and gives up the lock meanwhile.
enum { EVERY_CONTEXT = 0 };
uint32_t waits_for_contexts(uint64_t handle);

// Gives up the lock for a moment. Gives the context of this serial number, or NULL if it has ended meanwhile.
struct context *waits_pause(uint64_t serial);

// Waits until the current context has no work, and gives up the lock meanwhile. It gives CUDA_ERROR_NOT_READY
// once the time is up.
uint32_t waits_drain(struct context *context, unsigned limit_ms);

// Whether the context's work is all done, or is within this time. It keeps the lock, and orders no streams.
bool waits_finds_idle(const struct context *context, unsigned limit_ms);

// After a wait for all the context's work, during which the lock was kept.
void waits_note_wait(struct context *context, uint32_t result);
