// Adds the checks to an image's units, ready for the assembler. For any thread, without the lock.
#pragma once

#include "inject/kernels/host/assembler.h"
#include "inject/kernels/host/builds.h"
#include "inject/kernels/host/registers.h"

// How the units of an image are instrumented and assembled.
struct recipe {
  const struct build_request *request;
  struct register_limits registers;
  char *assembler_options;
  bool is_retry;          // as for an instrumenter
  left_out_list left_out; // the kernels that the assembler fails on
  bool had_bad_luck;      // something has failed that may succeed in another run
};

struct kernel_names {
  const char *const *items;
  size_t count;
};

// Adds the checks to one of the request's parts, which is to be the image's unit of this index. If there is
// an `only`, the result is a trial, in which all other kernels are empty. Its bytes are NULL on failure.
struct unit_code drafts_instrument(const struct recipe *recipe, const struct part *part, size_t index,
                                   const struct kernel_names *only, struct error *error);

// The caller keeps the code.
struct assembly drafts_assembly(const struct recipe *recipe, struct unit_code code);
