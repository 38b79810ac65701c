// Runs programs of ours from inside the user's process, without that process noticing. It gets no SIGCHLD,
// its wait() finds no child, none of its descriptors is used or kept open, and no fork handler runs. The
// programs are no part of the recorded run, and die with the process. For any thread.
#pragma once

#include "base/slice.h"

struct hidden_process {
  char *const *arguments; // the first is the program's path, and a NULL ends them
  struct slice input;     // for its descriptor 0, a socket, to which it also writes its output
  size_t most_output;

  int start_error; // an errno if it could not be run, and otherwise 0
  int status;      // as wait() gives it
  struct slice output;
  struct exchange *exchange; // which holds the output
};

// Runs them all to their ends, `at_once` at a time. Each then needs hidden_process_free.
void hidden_processes_run(struct hidden_process *processes, size_t count, size_t at_once);
void hidden_process_free(struct hidden_process *process);
