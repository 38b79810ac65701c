// Decides what the pointers among a launch's arguments may reach, and opens their windows. It needs the lock,
// and the context to be current.
#pragma once

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"

// `values` points to each argument, or is NULL if they are not known.
void arguments_prepare(struct context *context, uint64_t stream, const struct kernel *kernel,
                       void *const *values);
// Before anything is prepared for a launch, as it may give up the lock: see quarantine_await_free.
struct context *arguments_await_frees(struct context *context, uint64_t stream, const struct kernel *kernel,
                                      void *const *values);
// For work such as a graph, whose kernels may have been given any pointer.
void arguments_prepare_unknown(struct context *context, uint64_t stream);
// In place of those, for a kernel that is checked as machine code, and so has no windows. `stream` is 0 if it
// does not run now.
void arguments_note_words(struct context *context, uint64_t stream, struct call_site *call_site,
                          uint64_t function, void *const *values);
