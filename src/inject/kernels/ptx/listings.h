// Recovers the PTX that the assembler leaves, less its source lines, in a cubin that was built with -g.
//
// It is the only PTX that LLVM's OpenMP programs carry.
#pragma once

#include "base/memory.h"
#include "inject/kernels/ptx/slices.h"

typedef LIST(char *) listings;

// One text for each object that the cubin was linked from; the list and each text are released with free().
// The list is empty unless the cubin is an OpenMP image, and the texts define all that it does.
listings listings_of_openmp_image(struct slice image);
