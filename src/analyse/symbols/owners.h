// Tells the user's frames from those of runtimes, libraries and frameworks, by the rules in owners.def.
#pragma once

#include "analyse/symbols/code.h"

// What it means when a resource is acquired, or a call fails, beneath an owner's frame.
enum conduct {
  CONDUCT_PASSES_ON,  // nothing: it acts for its caller
  CONDUCT_KEEPS_CODE, // likewise, except that modules and contexts are its own
  CONDUCT_KEEPS,      // the resource is its own, and it deals with the failure
  CONDUCT_POOLS,      // likewise, and it hands the memory on in blocks that we do not see
  CONDUCT_INTERPRETS, // likewise: the user's code is a script, and its objects may live to the end
};

struct owner {
  const char *name;
  enum conduct conduct;
  const char *runtime; // its id in runtimes.def if its handles are followed, or ""
};

// Whether what is acquired beneath the owner's frames is its own, and not its caller's.
bool owner_keeps_resources(const struct owner *owner);
// Whether it hands its memory on in pieces, without telling the driver.
bool owner_pools_memory(const struct owner *owner);

// NULL for the user's own code.
const struct owner *owner_of_frame(const struct frame *frame);
// The same for a variable in a module that may be the user's.
const struct owner *owner_of_variable(const char *name);

const struct owner *owner_cudart(void);
bool owner_raises_errors(const struct owner *owner); // a script learns of a failure by an exception
bool owner_is_launch_stub(const struct owner *owner);

// Whether the module may hold the user's code, so that its source lines are worth reading.
bool owner_may_be_user(const struct module *module);

// False for the system's libraries, the driver, the CUDA runtime and Python itself, which only pass calls on.
bool owner_is_more_than_plumbing(const struct module *module);

// Whether it looks for a GPU even in programs that want none.
bool owner_only_tries_gpu(const struct owner *owner);

// False for one whose streams are its own business, so that their order is not its users' to mend.
bool owner_lets_user_order_streams(const struct owner *owner);

// False for one that launches its users' kernels, and for a Python package of which nothing more is known.
bool owner_has_own_kernels(const struct owner *owner);
