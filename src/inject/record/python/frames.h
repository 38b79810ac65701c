// Reads the calling thread's Python frames, without the GIL: no other thread changes them during a call.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct python_frame {
  const char *code;
  int32_t instruction; // in bytes
  uint64_t identity;   // of the two, even if the code's address is used again
  uintptr_t anchor;    // an address on the C stack, within the interpreter's call that runs it
};

// Looks for an interpreter in the process, unless it has found one. It uses the loader, and keeps errno.
void python_look_for_interpreter(void);
// The interpreter's function of this name; NULL if there is no interpreter of a known version.
void *python_function(const char *name);

// Innermost first. Gives how many there are, at most `most`.
size_t python_read_frames(struct python_frame *frames, size_t most);

// The line; 0 for a frame that is the interpreter's own. Names are UTF-8, and cut to fit.
enum { PYTHON_NAME_BYTES = 1024 };
uint32_t python_describe(const struct python_frame *frame, char *file, char *function);
