// Traces some launches of a process that has several streams, and records the bytes that they accessed. The
// analysis finds races between streams in those. Everything here needs the lock.
//
// A range that was not really accessed would invent a race, while a missing one only hides it. So a footprint
// is a sample, and where there is doubt, there is none.
#pragma once

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/launch_words.h"

// A launch of a kernel or a graph that is not being captured.
struct queued_launch {
  uint64_t stream;
  const struct call_site *call_site; // NULL for a graph
  struct launch_arguments arguments;
};

// Nothing of ours may be launched between this and the program's launch. It gives what to pass on to
// footprints_after_launch, which is NULL unless the launch is traced.
struct trace *footprints_before_launch(struct context *context, struct queued_launch launch);
// The context must still be there, and current. True if the launch counts as traced.
bool footprints_after_launch(struct context *context, const struct checked_call *call, struct trace *trace,
                             bool has_succeeded);

// Records the footprints of the launches that have ended. The context must be current.
void footprints_collect(struct context *context);
// Records what is known of all the others too, for a context or a process that is ending.
void footprints_collect_all(struct context *context);

// Before a module's state constants cease to exist.
void footprints_forget_module(uint64_t module);
void footprints_free(struct context *context);
