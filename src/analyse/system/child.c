#include "analyse/system/child.h"

#include "base/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_OUTPUT = 64 << 20, CHUNK = 1 << 16, GLANCE_MILLISECONDS = 5, NOT_RUN = 127 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static _Noreturn void become(const char *const *argv, const char *const *settings, int out) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(out, STDOUT_FILENO);
  dup2(out, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  for (const char *const *setting = settings; *setting; setting++)
    strchr(*setting, '=') ? putenv((char *)*setting) : unsetenv(*setting);
  execv(argv[0], (char *const *)argv);
  _exit(NOT_RUN);
}

// False when there is nothing to read just now.
static bool collect(struct pollfd *from, char **output, size_t *length) {
  if (poll(from, 1, GLANCE_MILLISECONDS) <= 0) return false;
  *output = memory_resize(*output, *length + CHUNK + 1);
  ssize_t got = read(from->fd, *output + *length, CHUNK);
  if (got <= 0) from->fd = -1;
  if (got > 0 && *length < MOST_OUTPUT) *length += (size_t)got;
  (*output)[*length] = '\0';
  return got > 0;
}

struct child child_run(const char *const *argv, const char *const *settings, unsigned seconds) {
  struct child child = {.output = memory_zeroed(1), .status = W_EXITCODE(NOT_RUN, 0)};
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return child;
  void (*handler)(int) = signal(SIGCHLD, SIG_DFL); // if it is ignored, there is no status to wait for
  pid_t pid = fork();
  if (!pid) become(argv, settings, ends[1]);
  close(ends[1]);
  struct pollfd from = {ends[0], POLLIN, 0};
  size_t length = 0;
  for (double deadline = now() + seconds; pid > 0;) {
    bool ended = waitpid(pid, &child.status, WNOHANG) != 0;
    while (collect(&from, &child.output, &length) && now() < deadline) continue;
    child.timed_out = !ended && now() >= deadline;
    if (child.timed_out) kill(pid, SIGKILL);
    if (ended || child.timed_out) break;
  }
  signal(SIGCHLD, handler);
  close(ends[0]);
  return child;
}
