// Passes signals on to the program, so that gputally can be signalled in its place, and waits.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

// What gputally itself was started with, and the program must get too.
struct inherited_signals {
  sigset_t mask;
  struct sigaction on_child, on_file_size;
};

// Blocks the signals that are passed on. Children forked afterwards are deaf to them.
void signals_take_over(struct inherited_signals *inherited);
void signals_hand_back(const struct inherited_signals *inherited);

// Both return the wait status. `tick`, unless it is NULL, is called after each second without a signal.
int signals_await_program(pid_t program, void (*tick)(const void *data), const void *data);
// `*request` gets the signal that asked gputally to end meanwhile, or 0.
int signals_await_analyst(pid_t analyst, int *request);

// Ends gputally by a signal. Only so does a shell know that Ctrl-C was not handled, and leave its loop.
_Noreturn void signals_die_by(int number);

// Turns SIGPIPE and SIGXFSZ into failed writes, so that one output's failure does not cost the others.
void signals_defer_write_failures(void);
// Whether a SIGPIPE is waiting.
bool signals_pipe_is_broken(void);
