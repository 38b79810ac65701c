// Starts the user's program with the recorder in it.
#pragma once

#include "base/error.h"
#include "collect/run_folder.h"

#include <signal.h>
#include <sys/types.h>

// What gputally itself was started with, and the program must get too.
struct inherited_signals {
  sigset_t mask;
  struct sigaction on_child, on_file_size;
};

// The program's pid. On failure -1, with the exit status for it in `*status`.
pid_t launch(char **argv, const struct run_folder *folder, const struct inherited_signals *signals,
             int *status, struct error *error);
