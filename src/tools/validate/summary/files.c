#include "tools/validate/summary/files.h"

#include "base/whole_file.h"
#include "tools/validate/summary/summary.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct summary_file {
  const char *name;
  const char *beginning; // a glob, by which an earlier one is known
  void (*write)(const json_t *summary, FILE *out);
} files[] = {
    {"summary.json", "{*\"schema\":*\"verdict\":*\"headline\":*", summary_write_json},
    {"summary.md", "## * GPU validation: *", summary_write_markdown},
    {"index.html", "<!doctype html>*<title>gputally validation</title>*", summary_write_page},
};

// What stands where a summary is to be written.
enum occupant { OCCUPANT_NONE, OCCUPANT_EARLIER, OCCUPANT_OTHER, OCCUPANT_FOLDER, OCCUPANT_INPUT };

// Finds what is at a summary's path, following links. An empty file or a device holds nothing that could be
// lost.
static enum occupant occupant_of(const char *path, const struct summary_file *file, const struct plan *plan) {
  struct stat status;
  if (stat(path, &status)) return OCCUPANT_NONE;
  if (S_ISDIR(status.st_mode)) return OCCUPANT_FOLDER;
  if (!S_ISREG(status.st_mode)) return OCCUPANT_NONE;
  if (plan_has_input_in(plan, path)) return OCCUPANT_INPUT;
  if (!status.st_size) return OCCUPANT_NONE;
  char beginning[1024] = "";
  FILE *in = fopen(path, "re");
  if (!in) return OCCUPANT_OTHER;
  size_t length = fread(beginning, 1, sizeof beginning - 1, in);
  fclose(in);
  if (length && !fnmatch(file->beginning, beginning, 0)) return OCCUPANT_EARLIER;
  return OCCUPANT_OTHER;
}

static bool may_replace(const struct matrix *matrix, const struct summary_file *file, const char *path,
                        struct error *error) {
  switch (occupant_of(path, file, matrix->plan)) {
  case OCCUPANT_INPUT:
    return error_set(
        error, "%s is an input of this validation, and would be replaced; choose another --output", path);
  case OCCUPANT_FOLDER: return error_set(error, "%s is a folder; choose another --output", path);
  case OCCUPANT_OTHER:
    if (matrix->force) return true;
    return error_set(
        error, "%s is not from a validation, and would be replaced; choose another --output, or give --force",
        path);
  default: return true;
  }
}

bool summary_files_check(const struct matrix *matrix, struct error *error) {
  struct words targets = {0};
  bool good = true;
  for (size_t i = 0; good && i < COUNT_OF(files); i++) {
    char *path = matrix_path(matrix, files[i].name, "");
    good = may_replace(matrix, &files[i], path, error);
    if (good && !whole_file_is_stream(path)) {
      char *target = whole_file_target(path);
      if (!target)
        good = error_set(error, "cannot write %s: %s", path, strerror(errno));
      else if (words_has(&targets, target))
        good = error_set(error, "%s is a link to the same file as another summary", path);
      words_add(&targets, target);
    }
    free(path);
  }
  words_free(&targets);
  return good;
}

// A link stays, and the next summary is written through it.
bool summary_files_withdraw(const char *output, const struct plan *plan, struct error *error) {
  bool good = true;
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    char *path = text_path_in(output, files[i].name);
    char *target = NULL;
    if (occupant_of(path, &files[i], plan) == OCCUPANT_EARLIER) target = whole_file_target(path);
    // A file that cannot be removed may still be emptied.
    if (target && unlink(target) && truncate(target, 0))
      good = error_set(error, "cannot remove the earlier %s: %s", path, strerror(errno));
    free(target);
    free(path);
  }
  return good;
}

// The workflows may have put something in the way since the folder was checked.
bool summary_files_write(const struct matrix *matrix, const json_t *summary, struct error *error) {
  bool good = summary_files_check(matrix, error);
  for (size_t i = 0; good && i < COUNT_OF(files); i++) {
    char *path = matrix_path(matrix, files[i].name, "");
    struct whole_file file = whole_file_begin(path);
    if (file.out) files[i].write(summary, file.out);
    good = whole_file_commit(&file, error);
    free(path);
  }
  if (!good) summary_files_withdraw(matrix->output, matrix->plan, &(struct error){0});
  return good;
}
