// The host's part in checking the device's own heap, that of malloc and new in kernels. shadow/heap.ptx does
// the rest. Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"

// For a kernel that is about to run in the current context, or to be put into a graph.
void heap_prepare(struct context *context, const struct kernel *kernel);

// From now on the heap may hold blocks that checked code did not allocate, so nothing is reported about it.
void heap_lose_track(struct context *context);
// The same for each heap that is in use, since the driver need not keep it once its code is unloaded.
void heap_note_unload(void);
