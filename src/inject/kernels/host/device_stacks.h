// Records the frames on the device that a fault happened in. Everything here needs the lock.
//
// A site has no address, so a number stands for one, and the frames are recorded as that address's symbols. A
// fault in a called function is read before its thread has returned and named the callers (ptx/callers.h). So
// it gets an address of its own, to which they are added as they come.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"

// Records the site's source location and those that it is inlined into. Gives their address, or 0 if there
// are none.
uint64_t device_stacks_record(const struct context *context, const struct log_entry *entry,
                              struct checked_site site);
// Adds the callers that the context's threads have named since.
void device_stacks_collect(const struct context *context);
// For when the context's log is emptied.
void device_stacks_forget(const struct context *context);
