// Runs a worker's commands, each with a log and a time limit. Only a worker process may call these.
#pragma once

#include "tools/validate/plan/plan.h"

struct runner {
  const char *folder;
  arguments settings; // NAME=VALUE, over this process's environment
  char *log;          // the path of the file that output is added to
  double seconds;     // that all its commands may take together
  double began;
};

struct command_end {
  enum { ENDED_WELL, ENDED_WITH_STATUS, ENDED_BY_SIGNAL, ENDED_BY_TIMEOUT } kind;
  int code; // the status or the signal
};

// Makes this process a worker, which does not outlive its parent, and whose descendants do not outlive it. On
// SIGTERM it ends them, touches the file `stamp`, and exits, the next time that it waits for a command.
void runner_become_worker(int parent, int stamp);

// Makes a runner, whose time limit starts now. The log is "log.txt" in `log_folder`.
struct runner runner_make(const char *folder, const char *log_folder, double seconds,
                          const struct values *values);
// "$NAME" and "${NAME}" in a value stand for that variable.
void runner_add_variable(struct runner *runner, const struct assignment *variable,
                         const struct values *values);
void runner_add_variables(struct runner *runner, const variables *list, const struct values *values);

struct command_end runner_run(const struct runner *runner, const arguments *argv);
// Adds a line to the log.
void runner_note(const struct runner *runner, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Also ends whatever its commands left running.
void runner_free(struct runner *runner);

// "exited with status 3", to be released with free().
char *command_end_text(struct command_end ending, const struct runner *runner);
