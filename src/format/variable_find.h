// The numbers of DESCRIBE_HANDLE_IN_VARIABLE: a handle that was found in a variable as the process exited.
//
// They are stored in users' files: add to them, never renumber.
#pragma once

#include <stdint.h>

enum variable_find_flags {
  FOUND_IN_THREAD_LOCAL = 1,
  FOUND_WHERE_STORED = 2, // the call that made the handle stored it in this very variable
  FOUND_FLAG_COMBINATIONS = 4
};

struct variable_find {
  uint64_t call, handle, context; // as in the event that acquired it
  uint64_t flags;
  uint64_t address; // of the variable
  uint64_t module;  // an address in the module that defines it
  uint64_t offset;  // of a thread-local variable, within its module's
};
enum { VARIABLE_FIND_NUMBERS = sizeof(struct variable_find) / sizeof(uint64_t) };
