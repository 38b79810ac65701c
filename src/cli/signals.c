#include "cli/signals.h"

#include "analyse/findings/verdict.h"
#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WITNESS_PATIENCE_NS = 5 * 1000 * 1000, GRACE_SECONDS = 1, GRACE_STEP_NS = 10 * 1000 * 1000 };

// The signals that came while the program ran.
static sigset_t seen_signals;

// The signals that are passed on to the program, and SIGCHLD. Job control's are not among them: they stop
// gputally together with the program, as the shell expects.
static sigset_t relayed_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                SIGUSR2, SIGALRM, SIGPIPE, SIGURG,  SIGWINCH, SIGXCPU};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < COUNT_OF(numbers); i++) sigaddset(&set, numbers[i]);
  for (int number = SIGRTMIN; number <= SIGRTMAX; number++) sigaddset(&set, number);
  return set;
}

static sigset_t set_of(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

void signals_take_over(struct inherited_signals *inherited) {
  sigset_t relayed = relayed_signals();
  sigprocmask(SIG_BLOCK, &relayed, &inherited->mask);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited->on_child);
  sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &inherited->on_file_size);
}

void signals_hand_back(const struct inherited_signals *inherited) {
  sigaction(SIGCHLD, &inherited->on_child, NULL);
  sigaction(SIGXFSZ, &inherited->on_file_size, NULL);
  sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
}

// A signal does not say whether it went to the whole process group, and so to the program already. The
// witness, an idle child in the group, can tell: it is sent a signal's number, and answers whether it got
// that signal too. It drops our name, so that `pkill gputally` does not reach it.
static _Noreturn void be_witness(int connection) {
  prctl(PR_SET_NAME, "signal-witness");
  memset(program_invocation_name, ' ', strlen(program_invocation_name));
  int number;
  while (read(connection, &number, sizeof number) == sizeof number) {
    sigset_t asked = set_of(number);
    bool got_it = sigtimedwait(&asked, NULL, &(struct timespec){.tv_nsec = WITNESS_PATIENCE_NS}) == number;
    if (write(connection, &got_it, sizeof got_it) < 0) break;
  }
  _exit(0);
}

static bool witness_got(int connection, int number) {
  if (send(connection, &number, sizeof number, MSG_NOSIGNAL) <= 0) return false;
  bool got_it = false;
  return read(connection, &got_it, sizeof got_it) > 0 && got_it;
}

// The kernel sends a terminal's signals to the whole group. But an alarm that was set before gputally
// started, and the hang-up for a session's leader, come to gputally alone.
static bool is_from_kernel_to_us_alone(const siginfo_t *signal) {
  if (signal->si_code != SI_KERNEL) return false;
  return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
}

static bool has_reached_program(const siginfo_t *signal, pid_t program, int witness_connection) {
  // The witness is asked in any case, so that its copy of the signal is not left waiting for the next
  // question.
  bool went_to_group = witness_got(witness_connection, signal->si_signo) || signal->si_code == SI_KERNEL;
  return went_to_group && getpgid(program) == getpgrp() && !is_from_kernel_to_us_alone(signal);
}

int signals_await_program(pid_t program, void (*tick)(const void *data), const void *data) {
  sigset_t relayed = relayed_signals();
  int connection[2] = {-1, -1};
  pid_t witness = socketpair(AF_UNIX, SOCK_STREAM, 0, connection) ? -1 : fork();
  if (witness == 0) {
    close(connection[0]);
    be_witness(connection[1]);
  }
  close(connection[1]);

  int status;
  while (waitpid(program, &status, WNOHANG) != program) {
    siginfo_t signal;
    int number = sigtimedwait(&relayed, &signal, tick ? &(struct timespec){.tv_sec = 1} : NULL);
    if (number < 0 && tick) tick(data);
    if (number < 0 || number == SIGCHLD) continue;
    sigaddset(&seen_signals, signal.si_signo);
    if (!has_reached_program(&signal, program, connection[0]) && signal.si_pid != program)
      kill(program, signal.si_signo);
  }
  if (WIFSIGNALED(status)) sigaddset(&seen_signals, WTERMSIG(status));
  close(connection[0]);
  if (witness > 0) waitpid(witness, NULL, 0);
  return status;
}

// Whether the signal asks gputally to end. It does not if it was ignored from the start, as under nohup or in
// a script's background.
static bool asks_to_end(int number) {
  if (number != SIGINT && number != SIGTERM && number != SIGHUP && number != SIGQUIT) return false;
  struct sigaction action;
  return !sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN;
}

// Whatever ended the program must not end its report, but a further signal does. Launchers and batch systems
// repeat theirs, so an analysis that is nearly done gets a moment to finish.
int signals_await_analyst(pid_t analyst, int *request) {
  // Discard the repeats of signals that were meant for the program.
  while (sigtimedwait(&seen_signals, NULL, &(struct timespec){0}) > 0) continue;
  sigset_t relayed = relayed_signals();
  int status;
  double deadline = 0;
  *request = 0;
  while (waitpid(analyst, &status, WNOHANG) != analyst) {
    if (*request) {
      sigtimedwait(&relayed, NULL, &(struct timespec){.tv_nsec = GRACE_STEP_NS});
    } else {
      int number = sigwaitinfo(&relayed, NULL);
      if (!asks_to_end(number)) continue;
      *request = number;
      deadline = clock_seconds() + (number == SIGINT ? 0 : GRACE_SECONDS);
    }
    if (clock_seconds() >= deadline) kill(analyst, SIGKILL);
  }
  return status;
}

void signals_die_by(int number) {
  sigset_t set = set_of(number);
  signal(number, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  raise(number);
  _exit(EXIT_BY_SIGNAL + number); // a container's first process survives its own signals
}

void signals_defer_write_failures(void) {
  sigset_t set = set_of(SIGPIPE);
  sigaddset(&set, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &set, NULL);
}

bool signals_pipe_is_broken(void) {
  sigset_t pending;
  return !sigpending(&pending) && sigismember(&pending, SIGPIPE);
}
