// Which image and kernel the driver's handles stand for. Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"
#include "inject/kernels/host/images.h"
#include "inject/kernels/shadow/tracing.h"

// For a module or library that has just been loaded.
void kernels_add_module(uint64_t handle, struct image *image, bool is_library);

// The kernel that is about to run in this context, which may be NULL. Its checks are turned on if they can
// be. If they are not on, the kernel given is one that is not checked. Never NULL.
const struct kernel *kernels_prepare(uint64_t function, struct context *context);

struct module_states {
  uint64_t handle; // of the module or library
  struct unit_states states;
};
// For a checked kernel that has been prepared in this context. Of a module with many units, it gives the
// first.
struct module_states kernels_states(uint64_t function, const struct context *context);

// The sizes of a prepared kernel's parameters. An older driver tells of none.
const size_t *kernels_parameter_sizes(uint64_t function, size_t *count);
