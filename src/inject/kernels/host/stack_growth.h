// How much more of a thread's stack an image needs with its checks. This matters only where the depth of
// calls has no bound, since the driver works out the stack of any other kernel.
#pragma once

#include <stdint.h>

// What needed N bytes needs at most factor * N + extra_bytes. Both are 0 where the depth is bounded.
struct stack_growth {
  uint32_t factor, extra_bytes;
};

// Patches leave the frames as they are, and the routines that they call run below the innermost.
static inline struct stack_growth stack_growth_of_patches(void) { return (struct stack_growth){1, 768}; }

// Compares the functions' frames in what the assembler said, with --verbose, of the code without and with
// checks.
struct stack_growth stack_growth_between(const char *original_remarks, const char *checked_remarks);
