#include "base/text.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void memory_exhausted(void) {
  fputs("gputally: error: out of memory\n", stderr);
  _exit(EXIT_TROUBLE);
}

int complain(const struct error *error) {
  char *safe = text_escaped(error->message, true);
  fprintf(stderr, "gputally: error: %s\n", safe);
  free(safe);
  return EXIT_TROUBLE;
}

// Finding out after an hour's run that the report cannot be written would lose the hour.
static bool can_write(const char *path, const struct options *options, struct error *error) {
  if (!path || !strcmp(path, "-")) return true;
  int length = (int)(text_file_name(path) - path);
  char *folder = text_format("%.*s.", length, path);
  struct stat status;
  bool exists = !stat(path, &status),
       in_output = options->output && !strncmp(path, options->output, strlen(options->output));
  errno = EISDIR;
  bool good = exists ? !S_ISDIR(status.st_mode) && !access(path, W_OK) : in_output || !access(folder, W_OK);
  if (!good) error_set(error, "cannot write %s: %s", path, strerror(errno));
  free(folder);
  return good;
}

static int dispatch(const struct options *options, struct suppressions *suppressions) {
  if (options->command == COMMAND_HELP) return fputs(options_usage, stdout) < 0 ? EXIT_TROUBLE : 0;
  if (options->command == COMMAND_VERSION) return puts("gputally " GPUTALLY_VERSION) < 0 ? EXIT_TROUBLE : 0;
  struct error error;
  LIST_EACH (path, options->suppressions)
    if (!suppressions_read(suppressions, *path, &error)) return complain(&error);
  for (enum output_file file = 0; file < FILE_COUNT; file++)
    if (!can_write(options->files[file], options, &error)) return complain(&error);
  if (options->command == COMMAND_DOCTOR) return command_doctor(options, suppressions);
  return (options->command == COMMAND_RUN ? command_run : command_report)(options, suppressions);
}

int main(int argc, char **argv) {
  struct options options;
  struct suppressions suppressions = {0};
  struct error error;
  int status =
      options_parse(&options, argc, argv, &error) ? dispatch(&options, &suppressions) : complain(&error);
  suppressions_free(&suppressions);
  options_free(&options);
  return status;
}
