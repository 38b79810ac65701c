// Makes a checked image by patching machine code. For one thread at a time, without the lock.
#pragma once

#include "inject/kernels/host/builds.h"

// Whether the cubin has a kernel that the user's filters leave in.
bool patches_are_wanted(struct slice cubin);

// Never NULL. If no kernel could be patched, the image has no units, and its `why_unchecked` is words that
// can follow "because". `had_bad_luck` is set if a failure need not repeat in another run.
struct image *patches_make(const struct build_request *request, struct slice cubin, bool *had_bad_luck);
