// Puts back the settings that make a child a part of the run, where the program has dropped or replaced them.
//
// This runs after vfork too, so it allocates nothing and looks nothing up. It needs process_control.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether a child could open the recorder and the run's folder. If not, it must not be told to.
bool child_environment_reaches_run(void);

// Whether the environment is one that a gputally inside this run has made for its own program.
bool child_environment_is_inner_run(char *const environment[]);

// How much memory child_environment_restore needs; 0 if nothing is missing.
size_t child_environment_bytes(char *const environment[]);

// A copy of the environment in `memory`, with nothing missing. It shares the entries that are unchanged.
char **child_environment_restore(char *const environment[], void *memory);

// Writes a shell command that runs `command` in a new shell, with nothing missing from the environment that
// the first shell was given. Returns its size. `start` may be NULL, to ask for the size alone.
size_t child_environment_wrap_command(char *const environment[], const char *command, char *start);
