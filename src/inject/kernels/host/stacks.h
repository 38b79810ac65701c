// Raises a context's limit on threads' stacks for checked code that recurses, whose frames are larger than
// the program allowed for. Everything here needs the lock, and the context must be current.
//
// The driver changes the limit only once no kernel is running. It waits in the same way to load code into a
// context, so that is when the limit is raised, and not at the launch of the recursive kernel.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"

// For an image that is about to be loaded. False, with the limit as it was, if there is no memory for it.
bool stacks_prepare_load(const struct image *image, bool is_library);
// For one that is being loaded into this context, which may be NULL. A failure is reported.
void stacks_make_room(struct context *context, const struct image *image);
// Before a launch. Makes the changes that had to be put off, if that can now be done without harm.
void stacks_catch_up(struct context *context);

// The device memory that the deeper stacks take.
uint64_t stacks_added_bytes(const struct context *context);
// For a context with deeper stacks and no work. The first gives that memory back, and the second must follow
// before the lock is given up. It reports stacks that can no longer be as deep.
void stacks_lower(struct context *context);
void stacks_raise_again(struct context *context);
