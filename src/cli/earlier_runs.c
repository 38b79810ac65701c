#include "cli/earlier_runs.h"

#include "analyse/collect/kept_runs.h"
#include "analyse/model/command_line.h"
#include "analyse/report/printer.h"
#include "base/clock.h"
#include "base/secrets.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "format/archive.h"
#include "format/private_folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUBFOLDER "earlier"

enum { MOST_LISTED = 5, SECOND = 1000 * 1000 * 1000 };

// Code that the run made itself, as Triton does, is no change to the program. The time of the last change of
// status is used, since `cp -p` and `mv` keep that of the content.
static void note_change(uint64_t *latest, const char *path, uint64_t began) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode)) return;
  uint64_t changed = clock_nanoseconds_of(status.st_ctim);
  if (changed < began && changed > *latest) *latest = changed;
}

// When any of the run's code was last changed before it began. Its data does not count: a loop that runs one
// program on changing input adds to the folder.
static uint64_t last_change(char *const *operands, const struct history *history, uint64_t began) {
  uint64_t latest = 0;
  char *program = inputs_find_program(operands[0]);
  note_change(&latest, program, began);
  free(program);
  char *with_script = secrets_program_name(operands);
  for (char *const *argument = operands + 1; *argument; argument++) {
    char *ending = text_format(" %s", *argument);
    if (text_ends_with(with_script, ending)) note_change(&latest, *argument, began);
    free(ending);
  }
  free(with_script);
  LIST_EACH (module, history->code.modules) note_change(&latest, (*module)->path, began);
  return latest;
}

static const char *command_of_program(const struct history *history) {
  LIST_EACH (process, history->processes)
    if ((*process)->is_program) return (*process)->command;
  return NULL;
}

static bool has_command(const struct kept_run *run, const char *command) {
  bool is_found = false;
  for (size_t i = 0; !is_found && i < run->files.count; i++) {
    struct kept_process process = kept_runs_process_of(run->files.items[i]);
    is_found = process.command && !strcmp(process.command, command);
    free(process.command);
  }
  return is_found;
}

// Another user's run stays, and so does one that this command reads as its baseline.
static bool may_move(const struct options *options, const struct kept_run *run) {
  LIST_EACH (path, run->files) {
    struct stat status;
    if (lstat(*path, &status) || status.st_uid != geteuid() || inputs_role_of(options, *path)) return false;
  }
  return true;
}

static bool move_run(const struct kept_run *run, const char *subfolder) {
  mkdir(subfolder, 0700);
  int destination = private_folder_open(subfolder);
  if (destination < 0) return false;
  bool is_moved = true;
  LIST_EACH (path, run->files) // a copy of the run may be there, and is not to be replaced
    if (!faccessat(destination, text_file_name(*path), F_OK, 0)) is_moved = false;
  LIST_EACH (path, run->files)
    if (is_moved && renameat(AT_FDCWD, *path, destination, text_file_name(*path))) is_moved = false;
  close(destination);
  return is_moved;
}

void earlier_runs_set_aside(const struct options *options, const struct history *history, uint64_t began) {
  const char *command = command_of_program(history);
  if (!options->output || !command) return;
  uint64_t changed = last_change(options->operands, history, began);
  char *subfolder = text_path_in(options->output, SUBFOLDER);
  kept_run_list runs = kept_runs_list(options->output);
  size_t moved = 0;
  LIST_EACH (run, runs)
    if (run->ended <= changed && has_command(run, command) && may_move(options, run))
      moved += move_run(run, subfolder);
  if (moved && !options->quiet)
    put_line(&(struct printer){.out = stderr}, NULL, "gputally: ",
             text_format("the program has changed, so %s of this command went to %s",
                         text_count(moved, "earlier run").text, subfolder));
  kept_runs_free(&runs);
  free(subfolder);
}

// "rec/Ab12Cd-*.gtr  2025-03-01 14:05:09  ./app", or NULL for a rank other than the first of its job.
static char *describe_run(const char *folder, const struct kept_run *run) {
  struct kept_process process = kept_runs_process_of(run->files.items[0]);
  char *line = NULL;
  if (process.command && !process.rank) {
    time_t seconds = (time_t)(run->ended / SECOND);
    struct tm local;
    char date[sizeof "2025-03-01 14:05:09"] = "";
    if (localtime_r(&seconds, &local)) strftime(date, sizeof date, "%F %T", &local);
    char *program = command_line_program(process.command);
    line = text_format("%s/%s-*" ARCHIVE_SUFFIX "  %s  %s", folder, run->name, date, program);
    free(program);
  }
  free(process.command);
  return line;
}

void earlier_runs_list(const char *folder) {
  kept_run_list runs = kept_runs_list(folder);
  struct words lines = {0};
  for (size_t i = runs.count; runs.count > 1 && i > 0 && lines.count < MOST_LISTED; i--)
    words_add(&lines, describe_run(folder, &runs.items[i - 1]));
  if (lines.count > 1) {
    struct printer printer = {.out = stderr};
    put_line(&printer, NULL, "gputally: ",
             text_format("the runs in %s are reported together; for one alone, name its files. The latest:",
                         folder));
    LIST_EACH (line, lines) put_line(&printer, NULL, "  ", text_copy(*line));
  }
  words_free(&lines);
  kept_runs_free(&runs);
}
