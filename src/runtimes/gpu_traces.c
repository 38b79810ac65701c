#include "runtimes/gpu_traces.h"

#include "runtimes/runtimes.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { PIECE_BYTES = 4096 };

static bool has_trace(const char *piece, size_t bytes) {
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++)
    for (const char *const *trace = runtime_table[runtime].traces; trace && *trace; trace++)
      if (memmem(piece, bytes, *trace, strlen(*trace))) return true;
  return false;
}

bool gpu_traces_in_file(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return true;
  char piece[PIECE_BYTES];
  bool found = false;
  for (off_t offset = 0; !found; offset += PIECE_BYTES - RUNTIME_LONGEST_TRACE) {
    ssize_t bytes = pread(file, piece, sizeof piece, offset);
    found = bytes < 0 || has_trace(piece, (size_t)bytes);
    if (bytes < PIECE_BYTES) break;
  }
  close(file);
  return found;
}
