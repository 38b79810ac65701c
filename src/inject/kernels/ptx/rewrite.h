// Adds the checks to a text of PTX. docs/kernel-checks.md explains them.
//
// The text is parsed (unit.h) and analysed (analysis.h). Then it is written out again, with the helper
// functions (helpers.h) at its start, the passes' code (passes.h) in each function,
// and the manifest at its end.
#pragma once

#include "base/error.h"
#include "inject/kernels/ptx/tokens.h"

struct rewrite_options {
  const char *state_name; // for the unit's constant (protocol.h); it must differ from those it is linked with
  bool linked;            // it is one of several
  // The assembler's own way of calling our helpers is the cheaper, but it fails where a kernel keeps many
  // predicates. This makes it use the standard one, and leaves out the pragmas that can crash it
  // (dead_loops.h).
  bool standard_calls;
  bool empties_unwanted; // a kernel that is not to be checked loses its instructions
  // Whether a kernel is to be checked. If this is NULL, all are.
  bool (*wants)(void *data, const char *kernel);
  // The most registers that a kernel may use and still launch as it did, or 0 if that is not known. If this
  // is NULL, no limits are set.
  unsigned (*register_limit)(void *data, const char *kernel);
  void *data;
  unsigned gpu; // the architecture that will run it, as 90 for sm_90; 0 if that is not known
};

// The new text, which is released with free(); NULL if it cannot be rewritten.
char *rewrite_ptx(struct slice text, const struct rewrite_options *options, struct error *error);
