// Tells the program's own kernels from those of libraries and frameworks, by the code that launched them.
#pragma once

#include "analyse/findings/sites.h"

// The name of the library or framework, or NULL for the program's own kernel, and where there is doubt.
// `name` is from check_kernel_name. `launch` is NULL if the recording does not have it.
const char *kernel_owner(const char *name, const struct site *launch);
