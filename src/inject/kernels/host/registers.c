#include "inject/kernels/host/registers.h"

#include "inject/kernels/shadow/instrumenter.h"
#include "runtimes/cuda/cubin.h"

#include <string.h>

// A multiprocessor has four parts. Each has this many registers for each lane, which its warps share.
enum { REGISTERS_OF_A_LANE = 512 };
enum { MOST_REGISTERS = 255, REGISTER_STEP = 8, REGISTERS_FOR_FULL_OCCUPANCY = 32 };

static unsigned most_for_same_occupancy(unsigned registers) {
  if (registers <= REGISTERS_FOR_FULL_OCCUPANCY) return REGISTERS_FOR_FULL_OCCUPANCY;
  unsigned allotted = (registers + REGISTER_STEP - 1) / REGISTER_STEP * REGISTER_STEP;
  unsigned warps = REGISTERS_OF_A_LANE / allotted;
  unsigned limit = REGISTERS_OF_A_LANE / warps / REGISTER_STEP * REGISTER_STEP;
  return limit < MOST_REGISTERS ? limit : MOST_REGISTERS;
}

static void add_kernel(const char *kernel, unsigned registers, void *context) {
  struct register_limits *limits = context;
  if (registers > MOST_REGISTERS) return;
  unsigned limit = most_for_same_occupancy(registers);
  *table_slot(&limits->of_kernels, kernel, strlen(kernel)) = (void *)(uintptr_t)limit;
  if (!limits->of_functions || limit < limits->of_functions) limits->of_functions = limit;
}

struct register_limits registers_read_limits(struct slice cubin) {
  struct register_limits limits = {0};
  cubin_list_kernels(cubin, add_kernel, &limits);
  if (!limits.of_functions) limits.of_functions = REGISTERS_FOR_ANY_THREAD_BLOCK;
  return limits;
}

unsigned registers_limit_of(const struct register_limits *limits, const char *kernel) {
  return (unsigned)(uintptr_t)table_get(&limits->of_kernels, kernel, strlen(kernel));
}

void registers_free(struct register_limits *limits) { table_free(&limits->of_kernels, NULL); }
