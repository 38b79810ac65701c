// The runtimes that gputally understands only in part, or not at all. Nothing here allocates.
#pragma once

#include <stdbool.h>

struct foreign_runtime {
  const char *prefixes[2]; // of its libraries' file names
  const char *what, *why;  // for the list of what went unchecked
  bool is_unseen;          // none of its calls is followed
};

// The runtime that the library at `path` is, or NULL. `previous` is the path of the one loaded just before,
// or "": a runtime that came in only for a survey of the machine does not count.
const struct foreign_runtime *foreign_runtime_of(const char *path, const char *previous);
