// Asks the driver itself, in a child process with a time limit.
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define PROBE_FILE_NAME "gputally-probe"

struct gpu {
  char *name;
  unsigned architecture; // 90 for sm_90
};

struct probe {
  char *refusal; // why libcuda.so.1 could not be loaded; or NULL
  char *mishap;  // "hung for 20 s in cuInit", or how it crashed; or NULL
  bool answered; // cuInit returned
  unsigned status, release;
  LIST(struct gpu) gpus;
};

void probe_run(struct probe *probe, const char *helper, unsigned seconds);
void probe_free(struct probe *probe);
