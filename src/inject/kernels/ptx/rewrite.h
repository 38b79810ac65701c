// Adds the checks to a text of PTX. docs/kernel-checks.md explains them.
#pragma once

#include "base/error.h"
#include "inject/kernels/ptx/tokens.h"

enum { REGISTERS_FOR_ANY_BLOCK = 64 };

struct rewrite_options {
  const char *state_name; // for the unit's constant (protocol.h); it must differ from those it is linked with
  bool linked;            // it is one of several
  // The assembler's own way of calling our helpers is the cheaper, but it fails where a kernel keeps many
  // predicates. This makes it use the standard one, and leaves it all the registers that launch bounds allow.
  bool standard_calls;
  // Both may be NULL. The second gives the most registers that the kernel may use and still launch as it did,
  // or 0 if that is not known.
  bool (*wants)(void *data, const char *kernel);
  unsigned (*register_limit)(void *data, const char *kernel);
  void *data;
};

// The new text, which ends with its manifest and is released with free(); NULL if it cannot be rewritten.
char *rewrite_ptx(struct slice text, const struct rewrite_options *options, struct error *error);
