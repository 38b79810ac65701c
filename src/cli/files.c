#include "cli/files.h"

#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool files_want_colour(FILE *out) {
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  return isatty(fileno(out)) && !(refusal && *refusal) && !(terminal && !strcmp(terminal, "dumb"));
}

FILE *files_open(const char *path) { return strcmp(path, "-") ? fopen(path, "we") : stdout; }

bool files_close(FILE *out, const char *path, struct error *error) {
  bool written = out && !fflush(out) && !ferror(out);
  int cause = errno;
  if (out && out != stdout && fclose(out) && written) written = false, cause = errno;
  return written || error_set(error, "cannot write %s: %s", path, strerror(cause));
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
