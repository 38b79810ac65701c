// The options that the program gives to the driver's compiler as it loads an image.
#pragma once

#include "inject/kernels/host/recorder.h"

struct jit_options {
  uint32_t count;
  int *names;
  uint64_t *values;
};

struct jit_options jit_options_of(const struct checked_call *call);

// The same options as the assembler takes them. Neither text is NULL, and both are released with free().
struct assembler_options {
  char *for_original;
  char *for_checked; // less those on registers, which each checked kernel states for itself
};

struct assembler_options jit_options_for_assembler(struct jit_options options);
