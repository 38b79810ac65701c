// Adds the checks to one function of a cubin.
#pragma once

#include "inject/kernels/machine/cubin/lines.h"
#include "inject/kernels/machine/patch/scratch.h"
#include "inject/kernels/machine/patch/sites.h"
#include "inject/kernels/machine/routines/routines.h"

// What the functions of a cubin share while it is patched.
struct patch_job {
  const struct cubin *cubin;
  const struct architecture *architecture;
  const struct routines *routines;
  struct cubin_constant state;
  enum scratch_source scratch_source;
  struct cubin_rewrite *rewrite;
  struct manifest *manifest;
  struct cubin_lines *lines;
};

// The function may be given up to `register_limit` registers, as the driver counts them. If this fails, it
// has changed nothing, and the error's words can follow "because".
bool function_patch(const struct patch_job *job, const struct cubin_function *function,
                    unsigned register_limit, struct code_gaps *gaps, struct error *error);
