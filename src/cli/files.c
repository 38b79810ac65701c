#include "cli/files.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool files_want_colour(FILE *out) {
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  return isatty(fileno(out)) && !(refusal && *refusal) && !(terminal && !strcmp(terminal, "dumb"));
}

void files_fill_closed_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", O_CLOEXEC | (stream == STDERR_FILENO ? O_WRONLY : O_RDONLY));
}

static bool is_among(int file, const int *kept) {
  for (; *kept >= 0; kept++)
    if (*kept == file) return true;
  return false;
}

void files_let_go(const int *kept) {
  int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  DIR *files = opendir("/proc/self/fd");
  for (struct dirent *entry; files && (entry = readdir(files));) {
    int file = (int)strtol(entry->d_name, NULL, 10);
    if (file > STDERR_FILENO && !is_among(file, kept) && file != dirfd(files)) close(file);
  }
  if (files) closedir(files);
}

bool files_flush(FILE *stream, struct error *error) {
  if (!fflush(stream) && !ferror(stream)) return true;
  clearerr(stream);
  return error_set(error, "cannot write standard %s: %s", stream == stdout ? "output" : "error",
                   strerror(errno));
}

char *files_find_repository(const char *folder) {
  for (size_t length = folder ? strlen(folder) : 0; length > 1; length--) {
    if (folder[length] && folder[length] != '/') continue;
    char *path = text_format("%.*s/.git", (int)length, folder);
    if (!access(path, F_OK)) {
      path[length] = '\0';
      return path;
    }
    free(path);
  }
  return text_copy(folder);
}
