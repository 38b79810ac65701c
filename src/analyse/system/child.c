#include "analyse/system/child.h"

#include "base/clock.h"
#include "base/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT = 64 << 20, CHUNK = 1 << 16, POLL_MILLISECONDS = 5, NOT_RUN = 127 };

// Runs in the forked child. Both of its output streams go to `out`, and it dies with its parent.
static _Noreturn void execute(const char *const *argv, const char *const *settings, int out) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(out, STDOUT_FILENO);
  dup2(out, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  for (const char *const *setting = settings; *setting; setting++) {
    if (strchr(*setting, '='))
      putenv((char *)*setting);
    else
      unsetenv(*setting);
  }
  execv(argv[0], (char *const *)argv);
  _exit(NOT_RUN);
}

// Appends what the child has printed. Returns false if there is nothing to read just now. Beyond MOST_OUTPUT
// the output is still read, so that the child does not block, but it is dropped.
static bool collect(struct pollfd *from, char **output, size_t *length) {
  if (poll(from, 1, POLL_MILLISECONDS) <= 0) return false;
  *output = memory_resize(*output, *length + CHUNK + 1);
  ssize_t got = read(from->fd, *output + *length, CHUNK);
  if (got <= 0) from->fd = -1; // poll ignores it from now on, and only waits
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
  if (!pid) execute(argv, settings, ends[1]);
  close(ends[1]);
  struct pollfd from = {.fd = ends[0], .events = POLLIN};
  size_t length = 0;
  double deadline = clock_seconds() + seconds;
  while (pid > 0) {
    // The child's end is noted before its output is read, so that its last words are not missed.
    bool ended = waitpid(pid, &child.status, WNOHANG) != 0;
    while (collect(&from, &child.output, &length) && clock_seconds() < deadline) continue;
    child.timed_out = !ended && clock_seconds() >= deadline;
    if (child.timed_out) kill(pid, SIGKILL);
    if (ended || child.timed_out) break;
  }
  signal(SIGCHLD, handler);
  close(ends[0]);
  return child;
}
