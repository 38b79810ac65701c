// Events, flags in memory, semaphores, and the calls by which the host waits for the GPU.
#pragma once

#include "inject/record/core/call.h"

// Records that the thread has learnt that the object is done.
void waits_record(struct call *call, enum sync_kind kind, uint64_t object);

// For a call that waits for all work before it releases something. It goes before the release is recorded.
void waits_record_implicit(struct call *call);
