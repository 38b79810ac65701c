// The PTX that the assembler leaves in a cubin that was built with -g, less its source lines.
//
// It is the only PTX that LLVM's OpenMP programs carry.
#pragma once

#include "base/memory.h"
#include "inject/kernels/ptx/tokens.h"

typedef LIST(char *) listings;

// One text for each object that the cubin was linked from; the list and each are released with free(). None
// unless it is an OpenMP image, and they define all that it does.
listings listings_of_openmp_image(struct slice cubin);
