// What --profile records. For any thread; nothing here changes errno.
#pragma once

#include "format/timing.h"
#include "inject/record/core/call.h"

// Runs the call's handler, and records how long the real function took.
uint64_t timings_run_call(struct call *call);

// With a `name`, that becomes the timing's. One that is not of the device gets this thread as its lane.
void timings_add(struct timing timing, const char *name);
