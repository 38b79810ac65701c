// Adds the checks to one function of a cubin.
#pragma once

#include "inject/kernels/machine/cubin/lines.h"
#include "inject/kernels/machine/patch/trampolines.h"
#include "inject/kernels/machine/routines/routines.h"

// What holds for all functions of a cubin.
struct patch_settings {
  const struct cubin *cubin;
  const struct architecture *architecture;
  const struct routines *routines;
  struct cubin_constant state;
  const struct cubin_lines *lines;
  enum scratch_source scratch_source;
};

struct patched_function {
  char *failure; // words that can follow "because"
  struct code_gaps gaps;
  bool may_recurse; // inside its own text

  // These are empty if it has failed, or has nothing to check.
  struct emitter *emitter;
  struct slice text;
  instruction_copies copies;
  LIST(struct manifest_site) sites; // without their kernel and location
  uint32_t registers, stack_bytes;
};

// The function may be given up to `register_limit` registers, as the driver counts them. Several threads may
// do this at once.
struct patched_function function_patch(const struct patch_settings *settings,
                                       const struct cubin_function *function, unsigned register_limit);

// Puts the result into the new image and its manifest. It frees all but `failure`.
void function_commit(struct patched_function *patched, const struct cubin_function *function,
                     struct cubin_rewrite *rewrite, struct manifest *manifest, struct cubin_lines *lines);
