#include "tools/validate/runner.h"

#include "base/clock.h"
#include "base/text.h"
#include "tools/validate/git.h"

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

// A launcher needs a moment to end its job on other machines.
enum { GRACE_SECONDS = 5, SWEEP_SECONDS = 5, NOT_RUN = 126, NOT_FOUND = 127, BY_SIGNAL = 128 };

static int stamp_file = -1;

static sigset_t awaited(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void runner_become_worker(int parent, int stamp) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  stamp_file = stamp;
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);
  for (const char *const *name = git_variables; *name; name++) unsetenv(*name);
}

static pid_t parent_of(const char *process) {
  char path[300], line[1024] = "";
  snprintf(path, sizeof path, "/proc/%s/stat", process);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  const char *name_end = file >= 0 && read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
  if (file >= 0) close(file);
  return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

// False once this process has no children.
static bool reap(void) {
  pid_t pid;
  while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) continue;
  return pid == 0;
}

// Orphans come to this process, even those that began a session of their own. One that is stuck in a driver
// may never die, so there is a limit.
static void sweep(void) {
  for (double deadline = clock_seconds() + SWEEP_SECONDS; reap() && clock_seconds() < deadline;
       usleep(2000)) {
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));)
      if (isdigit((unsigned char)*entry->d_name) && parent_of(entry->d_name) == getpid())
        kill((pid_t)strtol(entry->d_name, NULL, 10), SIGKILL);
    if (processes) closedir(processes);
  }
}

enum wait { HAS_ENDED, IS_LATE, IS_CANCELLED };

static enum wait await(pid_t pid, double deadline, int *status) {
  sigset_t signals = awaited();
  for (;;) {
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
      if (ended == pid) return HAS_ENDED;
    double left = fmin(deadline - clock_seconds(), 1);
    if (left <= 0) return IS_LATE;
    if (sigtimedwait(&signals, NULL, &(struct timespec){0, (long)(left * 999e6)}) == SIGTERM)
      return IS_CANCELLED;
  }
}

static _Noreturn void give_up(void) {
  sweep();
  futimens(stamp_file, NULL);
  _exit(1);
}

static _Noreturn void become(const struct runner *runner, const arguments *argv) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int log = open(runner->log, O_WRONLY | O_CREAT | O_APPEND, 0666), nothing = open("/dev/null", O_RDONLY);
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

// gputally, shells and launchers pass a signal on as a status above 128.
static struct command_end ending_of(int status) {
  int code = WIFSIGNALED(status) ? BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
  if (code > BY_SIGNAL && code <= BY_SIGNAL + SIGSYS)
    return (struct command_end){ENDED_BY_SIGNAL, code - BY_SIGNAL};
  return (struct command_end){code ? ENDED_WITH_STATUS : ENDED_WELL, code};
}

struct command_end runner_run(const struct runner *runner, const arguments *argv) {
  pid_t pid = fork();
  if (!pid) become(runner, argv);
  if (pid < 0) {
    runner_note(runner, "cannot start %s: %s", *argv->items, strerror(errno));
    return (struct command_end){ENDED_WITH_STATUS, NOT_RUN};
  }
  setpgid(pid, pid);
  int status;
  enum wait outcome = await(pid, runner->began + runner->seconds, &status);
  if (outcome == HAS_ENDED) return ending_of(status);
  kill(-pid, SIGTERM);
  if (await(pid, clock_seconds() + GRACE_SECONDS, &status) == IS_CANCELLED || outcome == IS_CANCELLED)
    give_up();
  sweep();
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
  struct runner runner = {folder, {0}, text_format("%s/log.txt", log_folder), seconds, clock_seconds()};
  command_add_variables(&runner.settings, values);
  return runner;
}

static const char *look_up(const struct runner *runner, const char *name) {
  for (size_t i = runner->settings.count; i-- > 0;)
    if (text_starts_with(runner->settings.items[i], name) && runner->settings.items[i][strlen(name)] == '=')
      return runner->settings.items[i] + strlen(name) + 1;
  return getenv(name);
}

// A search path that is extended but was not set must not end in ':', which means the current folder.
static void add_expanded(char **setting, const struct runner *runner, const char *in,
                         const struct values *values) {
  while (*in) {
    bool is_braced = *in == '$' && in[1] == '{';
    size_t letters = *in == '$' ? strspn(in + 1 + is_braced,
                                         "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_")
                                : 0;
    bool is_variable = letters && (!is_braced || in[2 + letters] == '}');
    size_t length = is_variable ? 1 + letters + 2 * (size_t)is_braced : 1 + strcspn(in + 1, "$");
    char *piece =
        text_format("%.*s", (int)(is_variable ? letters : length), in + (is_variable ? 1 + is_braced : 0));
    char *value = is_variable ? text_copy(look_up(runner, piece)) : command_fill(piece, values);
    if (value)
      text_append(setting, "%s", value);
    else if (text_ends_with(*setting, ":"))
      (*setting)[strlen(*setting) - 1] = '\0';
    else
      length += in[length] == ':';
    free(value);
    free(piece);
    in += length;
  }
}

void runner_add_variable(struct runner *runner, const struct assignment *variable,
                         const struct values *values) {
  char *setting = text_format("%s=", variable->name);
  add_expanded(&setting, runner, variable->value, values);
  *LIST_ADD(runner->settings) = setting;
}

void runner_add_variables(struct runner *runner, const variables *list, const struct values *values) {
  LIST_EACH (variable, *list) runner_add_variable(runner, variable, values);
}

void runner_free(struct runner *runner) {
  sweep();
  arguments_free(&runner->settings);
  free(runner->log);
}

char *command_end_text(struct command_end ending, const struct runner *runner) {
  return ending.kind == ENDED_BY_TIMEOUT ? text_format("was stopped after %g s", runner->seconds)
         : ending.kind == ENDED_BY_SIGNAL
             ? text_format("was ended by signal %d (%s)", ending.code, strsignal(ending.code))
             : text_format("exited with status %d", ending.code);
}
