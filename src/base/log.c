#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

const char *log_path;

// The name of the file that was executed. Unlike argv[0], programs do not rewrite it to show their arguments.
static const char *program_name(void) {
  const char *path = (const char *)getauxval(AT_EXECFN);
  if (!path) return "";
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// Writing past the limit on file size would end the program with SIGXFSZ.
static bool has_room(int file, size_t bytes) {
  struct stat status;
  struct rlimit limit;
  if (fstat(file, &status) || getrlimit(RLIMIT_FSIZE, &limit)) return false;
  return S_ISREG(status.st_mode) && (rlim_t)status.st_size + bytes <= limit.rlim_cur;
}

// A line is one write in append mode, so that the lines of several processes do not mix. One that cannot be
// written is dropped, since the log must not disturb the program.
static void append(const char *line, size_t length) {
  int file = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  if (has_room(file, length))
    while (write(file, line, length) < 0 && errno == EINTR) continue;
  close(file);
}

// A file's name may hold a line break, or a terminal's escape sequence.
static void replace_control_characters(char *text) {
  for (char *at = text; *at; at++)
    if ((unsigned char)*at < ' ' || *at == '\x7f') *at = '?';
}

void log_line(const char *format, ...) {
  if (!log_path) return;
  int saved_errno = errno;
  char line[LINE_BYTES];
  size_t prefix = (size_t)snprintf(line, sizeof line, "[%d %.64s] ", getpid(), program_name());
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + prefix, sizeof line - prefix, format, arguments);
  va_end(arguments);
  replace_control_characters(line);
  size_t length = strlen(line);
  line[length] = '\n';

  int cancel_state; // opening and writing are cancellation points
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  append(line, length + 1);
  pthread_setcancelstate(cancel_state, NULL);
  errno = saved_errno;
}
