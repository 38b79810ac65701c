#include "cli/files.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool files_is_capable_terminal(int descriptor) {
  const char *terminal = getenv("TERM");
  return isatty(descriptor) && !(terminal && !strcmp(terminal, "dumb"));
}

bool files_want_colour(FILE *out) {
  const char *no_colour = getenv("NO_COLOR");
  return files_is_capable_terminal(fileno(out)) && !(no_colour && *no_colour);
}

void files_fill_closed_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    int mode = stream == STDERR_FILENO ? O_WRONLY : O_RDONLY;
    open("/dev/null", mode | O_CLOEXEC); // it gets the lowest free number, which is this stream's
  }
}

static bool is_among(int file, const int *kept) {
  for (; *kept >= 0; kept++)
    if (*kept == file) return true;
  return false;
}

void files_close_all_but(const int *kept) {
  int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  DIR *files = opendir("/proc/self/fd");
  if (!files) return;
  for (struct dirent *entry = readdir(files); entry; entry = readdir(files)) {
    int file = (int)strtol(entry->d_name, NULL, 10);
    if (file > STDERR_FILENO && !is_among(file, kept) && file != dirfd(files)) close(file);
  }
  closedir(files);
}

bool files_flush(FILE *stream, struct error *error) {
  if (!fflush(stream) && !ferror(stream)) return true;
  clearerr(stream);
  return error_set(error, "cannot write standard %s: %s", stream == stdout ? "output" : "error",
                   strerror(errno));
}

char *files_find_repository(const char *folder) {
  if (!folder) return NULL;
  for (size_t length = strlen(folder); length > 1; length--) {
    bool ends_a_folder = folder[length] == '\0' || folder[length] == '/';
    if (!ends_a_folder) continue;
    char *path = text_format("%.*s/.git", (int)length, folder);
    if (!access(path, F_OK)) {
      path[length] = '\0';
      return path;
    }
    free(path);
  }
  return text_copy(folder);
}
