// The kernels that a program or library carries, by what they were compiled for.
#pragma once

#include "analyse/system/binary.h"
#include "runtimes/cuda/fatbin.h"

struct gpu_code {
  LIST(struct fatbin_code) kinds; // no two alike; machine code first, then by architecture
  bool is_damaged;
};

void gpu_code_read(const struct binary *binary, struct gpu_code *code);

// "sm_80, sm_90a and PTX 8.4 for compute_90", to be released with free(); NULL if there is none.
char *gpu_code_listed(const struct gpu_code *code);

// False if none of it runs on that GPU. Otherwise `*release` is what the driver must have to compile the PTX,
// or 0 if there is machine code.
bool gpu_code_runs_on(const struct gpu_code *code, unsigned architecture, unsigned *release);

// The release that the newest of its PTX needs, or 0.
unsigned gpu_code_ptx_release(const struct gpu_code *code);
