// The description of a handle that was found in a variable as the process exited. format/description.h has
// the rules for changing it.
#pragma once

#include <stdint.h>

enum variable_find_flags {
  FOUND_IN_THREAD_LOCAL = 1,
  FOUND_WHERE_STORED = 2, // the call that made the handle stored it in this very variable
  FOUND_FLAG_COMBINATIONS = 4
};

struct variable_find {
  uint64_t call, handle, context; // as in the event that acquired it
  uint64_t flags;                 // variable_find_flags
  uint64_t address;               // of the variable
  uint64_t module;                // an address in the module that defines it
  uint64_t offset;                // of a thread-local variable, within its module's
};
