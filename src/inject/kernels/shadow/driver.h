// The checker's own calls to the CUDA driver. They are not recorded.
//
// Whoever uses the shadow defines the two functions below. In the checker that is host/driver.c.
#pragma once

#include "runtimes/cuda/cuda_abi.h"

enum driver_function {
#define NEEDS(name, arguments) DRIVER_##name,
#define WANTS NEEDS
#include "inject/kernels/shadow/driver.def"
#undef WANTS
#undef NEEDS
  DRIVER_FUNCTION_COUNT
};

enum {
#define NEEDS(name, arguments) ARGUMENTS_OF_##name = (arguments),
#define WANTS NEEDS
#include "inject/kernels/shadow/driver.def"
#undef WANTS
#undef NEEDS
  DRIVER_MOST_ARGUMENTS = 11
};

// Every argument is passed as a 64-bit word. This makes one of a pointer.
#define WORD(pointer) ((uint64_t)(uintptr_t)(pointer))

// Calls the driver, and gives the call's status.
#define DRIVER(name, ...) driver_call(DRIVER_##name, DRIVER_ARGUMENTS(name, __VA_ARGS__))
// The same for a call that is made under the lock and may wait for a kernel. Faults can be collected
// meanwhile, so that they come out even if that kernel hangs.
#define DRIVER_WAITING(name, ...) driver_call_waiting(DRIVER_##name, DRIVER_ARGUMENTS(name, __VA_ARGS__))

// An array of the arguments. It does not compile unless their number is the one in driver.def.
#define DRIVER_ARGUMENTS(name, ...)                                                                          \
  ((const uint64_t[DRIVER_MOST_ARGUMENTS]){__VA_ARGS__} +                                                    \
   0 * sizeof(char[sizeof((uint64_t[]){0, __VA_ARGS__}) == sizeof(uint64_t[1 + ARGUMENTS_OF_##name]) ? 1     \
                                                                                                     : -1]))

uint32_t driver_call(enum driver_function function, const uint64_t *arguments);
uint32_t driver_call_waiting(enum driver_function function, const uint64_t *arguments);
