// Lets the processes of a run that share a GPU ask each other for the checker's device memory. They talk
// through the control file, and each answers from the checker's own thread.
#pragma once

#include "inject/kernels/host/contexts.h"

struct neighbours_reply {
  uint64_t reclaimable_bytes; // what they held when they were asked
  bool has_freed;
  bool are_busy; // one of them was still waiting for its kernels when the time was up
};

// These three need the lock. The context is the current one when it joins.
void neighbours_join(struct context *context);
void neighbours_leave(struct context *context);
// Has the other contexts on this one's GPU free something, if that could make up for the missing bytes.
// With no context, the GPU is not known, so all are asked. It gives up the lock while it waits.
struct neighbours_reply neighbours_ask_for_memory(const struct context *context, uint64_t missing_bytes,
                                                  unsigned limit_ms);

// For the checker's thread, without the lock.
void neighbours_answer(void);
