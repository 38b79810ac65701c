#include "tools/validate/run/runner.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "base/text.h"
#include "tools/validate/run/git.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  GRACE_SECONDS = 5, // between SIGTERM and SIGKILL, for a launcher to end its job on other machines
  SWEEP_SECONDS = 5, // for killed processes to go
};

// Exit statuses, as shells use them.
enum { NOT_RUN = 126, NOT_FOUND = 127, BY_SIGNAL = 128 };

static int stamp_file = -1;

static sigset_t awaited_signals(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void runner_become_worker(int parent, int stamp) {
  sigset_t all;
  sigfillset(&all);
  // Signals are only taken in await_child, where the worker can end its commands in an orderly way.
  sigprocmask(SIG_BLOCK, &all, NULL);
  stamp_file = stamp;
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1); // it died before the line above
  for (const char *const *name = git_variables; *name; name++) unsetenv(*name);
}

// The parent of a process, by its name in /proc; or 0. Its stat file begins "PID (NAME) STATE PARENT", and
// NAME may have any characters.
static pid_t parent_of(const char *process) {
  char path[300];
  snprintf(path, sizeof path, "/proc/%s/stat", process);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  char line[1024] = "";
  ssize_t length = read(file, line, sizeof line - 1);
  close(file);
  const char *name_end = strrchr(line, ')');
  size_t skipped = strlen(") S ");
  if (length <= 0 || !name_end || strlen(name_end) <= skipped) return 0;
  return (pid_t)strtol(name_end + skipped, NULL, 10);
}

// Collects the children that have ended. Returns whether any are left.
static bool reap_children(void) {
  while (true) {
    pid_t pid = waitpid(-1, NULL, WNOHANG);
    if (pid <= 0) return pid == 0;
  }
}

static void kill_children(void) {
  DIR *processes = opendir("/proc");
  if (!processes) return;
  for (const struct dirent *entry = readdir(processes); entry; entry = readdir(processes))
    if (isdigit((unsigned char)*entry->d_name) && parent_of(entry->d_name) == getpid())
      kill((pid_t)strtol(entry->d_name, NULL, 10), SIGKILL);
  closedir(processes);
}

// Kills all that this worker has started. As it is a subreaper, orphans become its children, even those that
// began a session of their own. One that is stuck in a driver may never die, so there is a time limit.
static void kill_descendants(void) {
  double deadline = clock_seconds() + SWEEP_SECONDS;
  while (reap_children() && clock_seconds() < deadline) {
    kill_children();
    usleep(2000);
  }
}

enum wait_outcome { HAS_ENDED, IS_LATE, IS_CANCELLED };

// Waits until the child ends, the deadline passes, or this worker gets SIGTERM.
static enum wait_outcome await_child(pid_t pid, double deadline, int *status) {
  sigset_t signals = awaited_signals();
  while (true) {
    pid_t ended = waitpid(-1, status, WNOHANG);
    if (ended == pid) return HAS_ENDED;
    if (ended > 0) continue; // an orphan
    double left = fmin(deadline - clock_seconds(), 1);
    if (left <= 0) return IS_LATE;
    struct timespec limit = {.tv_nsec = (long)(left * 999e6)}; // it must be under a second
    if (sigtimedwait(&signals, NULL, &limit) == SIGTERM) return IS_CANCELLED;
  }
}

// Ends the worker after SIGTERM. The stamp's time tells a resumed validation until when its own commands were
// writing files.
static _Noreturn void exit_as_cancelled(void) {
  kill_descendants();
  futimens(stamp_file, NULL);
  _exit(1);
}

// Turns a child that has just been forked into the command, in a process group of its own, with its output
// going to the log.
static _Noreturn void become_command(const struct runner *runner, const arguments *argv) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int log = open(runner->log, O_WRONLY | O_CREAT | O_APPEND, 0666);
  int nothing = open("/dev/null", O_RDONLY);
  if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
      dup2(nothing, STDIN_FILENO) < 0)
    _exit(NOT_RUN);
  if (log > STDERR_FILENO) close(log);
  if (nothing > STDERR_FILENO) close(nothing);
  if (chdir(runner->folder)) {
    dprintf(STDERR_FILENO, "cannot enter %s: %s\n", runner->folder, strerror(errno));
    _exit(NOT_RUN);
  }
  setenv("PWD", runner->folder, true);
  LIST_EACH (setting, runner->settings) putenv(*setting);
  sigset_t none;
  sigemptyset(&none);
  signal(SIGTERM, SIG_DFL);
  sigprocmask(SIG_SETMASK, &none, NULL);
  arguments own = *argv;
  *LIST_ADD(own) = NULL;
  execvp(*own.items, own.items);
  int cause = errno;
  dprintf(STDERR_FILENO, "cannot run %s: %s\n", *own.items, strerror(cause));
  _exit(cause == ENOENT ? NOT_FOUND : NOT_RUN);
}

// How a command ended, from its wait status. gputally, shells and launchers pass a signal on as a status
// above 128.
static struct command_end ending_of(int status) {
  int code = WIFSIGNALED(status) ? BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
  if (!code) return (struct command_end){ENDED_WELL, 0};
  if (code > BY_SIGNAL && code <= BY_SIGNAL + SIGSYS)
    return (struct command_end){ENDED_BY_SIGNAL, code - BY_SIGNAL};
  return (struct command_end){ENDED_WITH_STATUS, code};
}

struct command_end runner_run(const struct runner *runner, const arguments *argv) {
  ASSERT(argv->count > 0);
  pid_t pid = fork();
  if (!pid) become_command(runner, argv);
  if (pid < 0) {
    runner_note(runner, "cannot start %s: %s", *argv->items, strerror(errno));
    return (struct command_end){ENDED_WITH_STATUS, NOT_RUN};
  }
  setpgid(pid, pid); // the child does this too, as either may come first
  int status;
  enum wait_outcome outcome = await_child(pid, runner->began + runner->seconds, &status);
  if (outcome == HAS_ENDED) return ending_of(status);
  kill(-pid, SIGTERM);
  enum wait_outcome after_grace = await_child(pid, clock_seconds() + GRACE_SECONDS, &status);
  if (outcome == IS_CANCELLED || after_grace == IS_CANCELLED) exit_as_cancelled();
  kill_descendants();
  return (struct command_end){ENDED_BY_TIMEOUT, 0};
}

void runner_note(const struct runner *runner, const char *format, ...) {
  FILE *log = fopen(runner->log, "ae");
  if (!log) return;
  va_list list;
  va_start(list, format);
  vfprintf(log, format, list);
  va_end(list);
  fputc('\n', log);
  fclose(log);
}

struct runner runner_make(const char *folder, const char *log_folder, double seconds,
                          const struct values *values) {
  struct runner runner = {.folder = folder,
                          .log = text_path_in(log_folder, "log.txt"),
                          .seconds = seconds,
                          .began = clock_seconds()};
  command_add_variables(&runner.settings, values);
  return runner;
}

void runner_free(struct runner *runner) {
  kill_descendants();
  arguments_free(&runner->settings);
  free(runner->log);
}

char *command_end_text(struct command_end ending, const struct runner *runner) {
  switch (ending.kind) {
  case ENDED_BY_TIMEOUT: return text_format("was stopped after %g s", runner->seconds);
  case ENDED_BY_SIGNAL:
    return text_format("was ended by signal %d (%s)", ending.code, strsignal(ending.code));
  default: return text_format("exited with status %d", ending.code);
  }
}
