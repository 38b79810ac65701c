// What each runtime's error codes mean, from the STATUS rows in its folder.
#pragma once

#include <stdint.h>

enum status_class {
  STATUS_ERROR,
  STATUS_OUT_OF_MEMORY,
  STATUS_HARMLESS,   // what was asked for is already so, or the program is only finding out what exists
  STATUS_NOT_READY,  // the call came before the driver or a context was set up
  STATUS_UNLOADED,   // the call came after the runtime had shut down
  STATUS_STICKY,     // a kernel or the device failed, and every later call returns the same
  STATUS_UNFIT_CODE, // the GPU or its driver cannot run the program's kernels
  STATUS_ECHO,       // it reports that an earlier call failed
};

struct status {
  uint16_t code;
  enum status_class class;
  // Any of these may be NULL.
  const char *name; // as in the runtime's header
  const char *meaning;
  const char *hint; // what to do about it
};

// `runtime_id` is an id in runtimes.def. A code without a row gives a plain STATUS_ERROR.
struct status status_of(const char *runtime_id, uint16_t code);

// The code of the driver's error of this name, or 0.
uint16_t status_named(const char *name);
