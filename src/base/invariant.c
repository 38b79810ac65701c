#include "base/invariant.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void abort_loudly(const char *failure) {
  fprintf(stderr, "gputally: assertion failed: %s\n", failure);
  abort();
}

__attribute__((weak)) void invariant_report(const char *failure) { abort_loudly(failure); }

// The folder in which gputally was built means nothing to the reader of a bug report.
static const char *path_within_source(const char *file) {
  const char *source_folder;
  while ((source_folder = strstr(file, "/src/"))) file = source_folder + strlen("/src/");
  return file;
}

void invariant_failed(const char *file, int line, const char *condition) {
  int saved_errno = errno;
  char failure[240];
  snprintf(failure, sizeof failure, "%s:%d: %s", path_within_source(file), line, condition);
  const char *setting = getenv(ABORT_ON_BUG_VARIABLE);
  if (setting && *setting) abort_loudly(failure);
  invariant_report(failure);
  errno = saved_errno;
}
