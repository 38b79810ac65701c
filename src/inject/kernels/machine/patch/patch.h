// Adds the checks to a cubin. docs/machine-code.md says how.
#pragma once

#include "inject/kernels/machine/patch/scratch.h"
#include "inject/kernels/shadow/instrumenter.h"

// The result holds its manifest, which lists each kernel that is left unchanged with the reason. Its bytes
// are NULL if the image as a whole cannot be patched.
struct unit_code patch_cubin(struct slice image, const struct instrument_options *options,
                             enum scratch_source scratch_source, struct error *error);
