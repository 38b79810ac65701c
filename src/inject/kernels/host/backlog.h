// Work on the shadow that follows from the program's copies, takes a kernel of ours, and has been put off.
// Everything here needs the lock, and the context to be current.
//
// A kernel of ours in front of a copy could hold that copy up for ever (shadow/transfers.h). So it is run
// right before the next kernel of the program's in that stream, or once all the context's work is done.
#pragma once

#include "inject/kernels/host/writes.h"

void backlog_free(struct backlog *backlog);

// Marks the box as writes_mark does. All the work that may be under way must be in this stream: a kernel in
// another could read those bytes before the mark is made.
void backlog_add_mark(struct allocation *allocation, uint64_t stream, struct box box,
                      const struct box *source);
// Logs a fault at `site` for each run of `least_run` unwritten bytes in the box. It is done at once if it can
// be.
void backlog_add_search(struct allocation *allocation, uint64_t stream, struct box box, uint32_t least_run,
                        uint32_t site);

void backlog_before_launch(struct context *context, uint64_t stream);
// Once all the context's work is done.
void backlog_settle(struct context *context);

// For an allocation that is about to leave the shadow.
void backlog_forget(const struct allocation *allocation);
