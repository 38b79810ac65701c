// Decides when the blocks that patched kernels are given get a survey, which raises the summary
// (shadow/summary.h) and so makes their checks cheap. Everything here needs the lock and a current context.
#pragma once

#include "inject/kernels/host/contexts.h"

// Before machine code is armed in the context. The first call waits.
void summary_surveys_start(struct context *context);

// For each pointer that the stream's next kernel is given. summary_flush must follow.
void summary_surveys_note_argument(struct context *context, uint64_t stream, uint64_t pointer);
