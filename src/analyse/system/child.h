// Runs a helper program that may hang or crash, and collects what it prints.
#pragma once

#include <stdbool.h>

struct child {
  char *output; // of both its streams; never NULL, and released with free()
  bool timed_out;
  int status; // as waitpid gives it
};

// `settings` are NAME=VALUE to set and NAME to unset. Both lists end with NULL. It returns in about `seconds`
// even if the child cannot be killed, as happens inside a broken driver.
struct child child_run(const char *const *argv, const char *const *settings, unsigned seconds);
