// The checker's own calls to the driver, which are not recorded, and the lock on all its state.
#pragma once

#include "inject/interface.h"
#include "runtimes/cuda/cuda_abi.h"

enum driver_function {
#define NEEDS(name, arguments) DRIVER_##name,
#define WANTS NEEDS
#include "inject/kernels/host/driver.def"
#undef WANTS
#undef NEEDS
  DRIVER_FUNCTION_COUNT
};

enum {
#define NEEDS(name, arguments) ARGUMENTS_OF_##name = (arguments),
#define WANTS NEEDS
#include "inject/kernels/host/driver.def"
#undef WANTS
#undef NEEDS
  DRIVER_MOST_ARGUMENTS = 11
};

extern const struct recorder *recorder;

// False, with that reported, if this call's driver lacks something that the checker needs.
bool driver_connect(const struct checked_call *call);

// Gives the call's status. Every argument is a 64-bit word; WORD makes one of a pointer.
#define WORD(pointer) ((uint64_t)(uintptr_t)(pointer))
#define DRIVER(name, ...) driver_call(DRIVER_##name, DRIVER_ARGUMENTS(name, __VA_ARGS__))
// For a call, under the lock, that may wait for a kernel. Faults can be collected meanwhile.
#define DRIVER_WAITING(name, ...) driver_call_waiting(DRIVER_##name, DRIVER_ARGUMENTS(name, __VA_ARGS__))
#define DRIVER_ARGUMENTS(name, ...)                                                                          \
  ((const uint64_t[DRIVER_MOST_ARGUMENTS]){__VA_ARGS__} +                                                    \
   0 * sizeof(char[sizeof((uint64_t[]){0, __VA_ARGS__}) == sizeof(uint64_t[1 + ARGUMENTS_OF_##name]) ? 1     \
                                                                                                     : -1]))
uint32_t driver_call(enum driver_function function, const uint64_t *arguments);
uint32_t driver_call_waiting(enum driver_function function, const uint64_t *arguments);

// Between these, a thread's calls do not disturb a capture into a graph. The first gives the second's
// argument.
int driver_relax_capture(void);
void driver_restore_capture(int mode);

// One of the program's threads at a time holds the lock, and never across a call of the program's own. It
// relaxes captures too.
void lock_take(void);
bool lock_take_within(unsigned seconds);
void lock_give(void);
// For the thread that only collects faults. It also gets in while the holder waits for the driver.
void lock_take_to_collect(void);
void lock_give_after_collecting(void);

// Adds an entry to the report's `unchecked`.
void report_unchecked(enum gap_reason reason, const char *what, const char *why);
