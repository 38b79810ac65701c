// Reads OpenMP's `requires` directive from source files.
//
// GCC passes it on only with device code. Built for the host alone, a program is the same to the byte with
// and without the directive.
#pragma once

#include <stdbool.h>

// Whether a C, C++ or Fortran file, or a header that lies beside it, requires unified shared memory or self
// maps. A directive under #if does not count, since the build may have left it out.
bool source_requires_shared_memory(const char *path);
