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

// Those that came while the program ran.
static sigset_t seen_signals;

// Job control's signals are not among them: they stop us together with the program, as the shell expects.
static sigset_t relayed_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                SIGUSR2, SIGALRM, SIGPIPE, SIGURG,  SIGWINCH, SIGXCPU};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < COUNT_OF(numbers); i++) sigaddset(&set, numbers[i]);
  for (int number = SIGRTMIN; number <= SIGRTMAX; number++) sigaddset(&set, number);
  return set;
}

static sigset_t only(int number) {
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

// A signal does not say whether it went to the whole process group, and so to the program already. An idle
// child in the group can tell. It sheds our name, so that `pkill gputally` passes it by.
static _Noreturn void be_witness(int line) {
  prctl(PR_SET_NAME, "signal-witness");
  memset(program_invocation_name, ' ', strlen(program_invocation_name));
  for (int number; read(line, &number, sizeof number) == sizeof number;) {
    sigset_t one = only(number);
    bool got_it = sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = WITNESS_PATIENCE_NS}) == number;
    if (write(line, &got_it, sizeof got_it) < 0) break;
  }
  _exit(0);
}

static bool went_to_group(int line, int number) {
  bool got_it = false;
  return send(line, &number, sizeof number, MSG_NOSIGNAL) > 0 && read(line, &got_it, sizeof got_it) > 0 &&
         got_it;
}

int signals_await_program(pid_t program) {
  sigset_t relayed = relayed_signals();
  int status, line[2] = {-1, -1};
  pid_t witness = socketpair(AF_UNIX, SOCK_STREAM, 0, line) ? -1 : fork();
  if (!witness) {
    close(line[0]);
    be_witness(line[1]);
  }
  close(line[1]);
  while (waitpid(program, &status, WNOHANG) != program) {
    siginfo_t signal;
    if (sigwaitinfo(&relayed, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
    sigaddset(&seen_signals, signal.si_signo);
    bool already_there = (went_to_group(line[0], signal.si_signo) || signal.si_code == SI_KERNEL) &&
                         getpgid(program) == getpgrp();
    // An alarm that was set before we started, and a hang-up for the leader, come from the kernel to us
    // alone.
    if (signal.si_code == SI_KERNEL &&
        (signal.si_signo == SIGALRM || (signal.si_signo == SIGHUP && getsid(0) == getpid())))
      already_there = false;
    if (!already_there && signal.si_pid != program) kill(program, signal.si_signo);
  }
  if (WIFSIGNALED(status)) sigaddset(&seen_signals, WTERMSIG(status));
  close(line[0]);
  if (witness > 0) waitpid(witness, NULL, 0);
  return status;
}

// Under nohup, or in a script's background, some of these were ignored before we started.
static bool asks_to_end(int number) {
  struct sigaction action;
  return (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) &&
         !sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN;
}

// Whatever ended the program must not end its report, but a further signal does. Launchers and batch systems
// repeat theirs, so an analysis that is nearly done gets a moment to finish.
int signals_await_analyst(pid_t analyst, int *request) {
  while (sigtimedwait(&seen_signals, NULL, &(struct timespec){0}) > 0) continue;
  sigset_t relayed = relayed_signals();
  int status;
  double deadline = 0;
  *request = 0;
  while (waitpid(analyst, &status, WNOHANG) != analyst) {
    int number = *request ? sigtimedwait(&relayed, NULL, &(struct timespec){.tv_nsec = GRACE_STEP_NS})
                          : sigwaitinfo(&relayed, NULL);
    if (!*request && asks_to_end(number)) {
      *request = number;
      deadline = clock_seconds() + (number == SIGINT ? 0 : GRACE_SECONDS);
    }
    if (*request && clock_seconds() >= deadline) kill(analyst, SIGKILL);
  }
  return status;
}

void signals_die_by(int number) {
  sigset_t set = only(number);
  signal(number, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  raise(number);
  _exit(EXIT_BY_SIGNAL + number); // the first process of a container is deaf to its own signals
}

void signals_defer_write_failures(void) {
  sigset_t set = only(SIGPIPE);
  sigaddset(&set, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &set, NULL);
}

bool signals_pipe_is_broken(void) {
  sigset_t pending;
  return !sigpending(&pending) && sigismember(&pending, SIGPIPE);
}
