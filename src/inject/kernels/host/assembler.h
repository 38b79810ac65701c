// Turns PTX into machine code, outside the user's process. For any thread, without the lock.
//
// The driver's compiler does the work, in gputally-assembler. That needs neither a toolkit nor the GPU.
#pragma once

#include "inject/kernels/host/cache.h"
#include "inject/kernels/shadow/instrumenter.h"

enum assembly_outcome {
  ASSEMBLY_SUCCEEDED,
  ASSEMBLY_REFUSED,
  ASSEMBLY_CRASHED,
  ASSEMBLY_TIMED_OUT,
  ASSEMBLY_WAS_STARVED, // its time was up before it had had that much of a processor
  ASSEMBLY_LACKED_MEMORY,
  ASSEMBLY_NOT_RUN,
};

struct assembly {
  // What to do. The caller keeps these.
  struct slice ptx;
  unsigned architecture; // 90 for sm_90
  bool is_to_be_linked;
  const char *options; // those of ptxas, parted by spaces

  enum assembly_outcome outcome;
  struct unit_code cubin;
  char *remarks; // what the compiler said of a success, with --verbose; otherwise NULL
  char *failure; // such as "the assembler crashed (Segmentation fault)"; NULL after a success
};

// Does them all, several at a time. Each then needs assembly_free.
void assembler_run(struct assembly *assemblies, size_t count);
void assembly_free(struct assembly *assembly);

// Whether the outcome says something of the PTX, and not just of the machine's state at the time.
static inline bool assembly_would_repeat(const struct assembly *assembly) {
  enum assembly_outcome outcome = assembly->outcome;
  return outcome != ASSEMBLY_WAS_STARVED && outcome != ASSEMBLY_LACKED_MEMORY && outcome != ASSEMBLY_NOT_RUN;
}

// Stands for all that an outcome depends on besides the assembly itself: the compiler, and its limits.
struct digest assembler_identity(void);
// How long a text of this length is given, in seconds.
unsigned long assembler_time_limit(size_t ptx_bytes);
