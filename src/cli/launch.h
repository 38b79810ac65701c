// Starts the user's program with the recorder in it.
#pragma once

#include "analyse/collect/run_folder.h"
#include "base/error.h"
#include "cli/signals.h"

#include <sys/types.h>

// The folder of gputally's own helpers, to be released with free(); NULL if it lacks the one of this name.
char *launch_find_helpers(const char *name, struct error *error);

// The program's pid. On failure -1, with the exit status for it in `*status`.
pid_t launch(char **argv, const struct run_folder *folder, const struct inherited_signals *signals,
             int *status, struct error *error);
