#include "cli/inputs.h"

#include "base/text.h"
#include "base/whole_file.h"
#include "format/archive.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *inputs_default_log(void) {
  const char *named = getenv("CUFILE_LOGFILE_PATH");
  return named && *named ? named : "./cufile.log";
}

char *inputs_find_program(const char *name) {
  struct words folders = {0};
  if (!strchr(name, '/')) words_split(&folders, getenv("PATH"), ":");
  char *found = NULL;
  for (size_t i = 0; !found && i < folders.count; i++) {
    char *path = text_format("%s/%s", folders.items[i], name);
    struct stat status;
    if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
      found = path;
    else
      free(path);
  }
  words_free(&folders);
  return found ? found : text_copy(name);
}

static bool is_same_file(const char *path, const char *other) {
  struct stat one, two;
  return !stat(path, &one) && !stat(other, &two) && one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}

// Whether a command that is given `operand` reads the file `path`. The operand may be "-", a file, or a
// folder of recordings.
static bool is_read_through(const char *path, const char *operand) {
  const char *operand_file = strcmp(operand, "-") ? operand : "/dev/stdin";
  if (is_same_file(path, operand_file)) return true;
  char *target = whole_file_target(path);
  bool is_recording = target && text_ends_with(target, ARCHIVE_SUFFIX);
  char *folder = is_recording ? text_folder(target) : NULL;
  bool is_recording_there = folder && is_same_file(folder, operand);
  free(folder);
  free(target);
  return is_recording_there;
}

static bool is_program(const char *path, const char *name) {
  char *program = inputs_find_program(name);
  bool is_same = is_same_file(path, program);
  free(program);
  return is_same;
}

static const char *role_in_run(char *const *operands, const char *path) {
  if (!operands[0]) return NULL;
  if (is_program(path, operands[0])) return "the program";
  for (char *const *argument = operands + 1; *argument; argument++)
    if (is_same_file(path, *argument)) return "an argument of the program";
  if (is_same_file(path, "/dev/stdin")) return "the program's input";
  return NULL;
}

const char *inputs_role_of(const struct options *options, const char *path) {
  if (options->baseline && is_read_through(path, options->baseline)) return "the baseline";
  LIST_EACH (rules, options->suppressions)
    if (is_same_file(path, *rules)) return "a file of suppressions";
  char *const *operands = options->operands;
  if (options->command == COMMAND_RUN) return role_in_run(operands, path);

  bool is_doctor = options->command == COMMAND_DOCTOR;
  if (is_doctor && !operands[0] && is_same_file(path, inputs_default_log()))
    return "the log that doctor reads";
  for (; *operands; operands++)
    if (is_read_through(path, *operands) || (is_doctor && is_program(path, *operands)))
      return "an input of this command";
  return NULL;
}
