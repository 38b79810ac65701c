#include "cli/config_file.h"

#include "base/text.h"
#include "base/text_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_FILE "gputally.toml"
#define PYTHON_FILE "pyproject.toml"

enum { LARGEST_FILE = 1000 * 1000 };

static bool is_python_file(const char *path) { return !strcmp(text_file_name(path), PYTHON_FILE); }

// Leaves `file` empty if the text has no options for gputally.
static bool parse(struct config_file *file, const char *path, const char *text, struct error *error) {
  static const char *const at_top[] = {NULL};
  static const char *const under_tool[] = {"tool", "gputally", NULL};
  struct toml_reading reading = toml_read(text, is_python_file(path) ? under_tool : at_top);
  if (reading.value && reading.value->type == TOML_TABLE) {
    char *folder = text_folder(path);
    char *absolute = realpath(folder, NULL);
    file->path = text_path_in(text_or(absolute, folder), text_file_name(path));
    file->reading = reading;
    free(absolute);
    free(folder);
    return true;
  }
  bool is_good = true;
  if (reading.failure)
    is_good = error_set(error, "%s:%u: this is not TOML: %s", path, reading.failure_line, reading.failure);
  else if (reading.value)
    is_good = error_set(error, "%s:%u: write the options under [tool.gputally]", path, reading.value->line);
  toml_reading_free(&reading);
  return is_good;
}

bool config_file_read(struct config_file *file, const char *path, struct error *error) {
  char *text = text_file_read(path, LARGEST_FILE, error);
  bool is_good = text && parse(file, path, text, error);
  free(text);
  if (is_good && !file->path) return error_set(error, "%s has no [tool.gputally] table", path);
  return is_good;
}

// Most pyproject.toml files say nothing to gputally. What is wrong with one of those must not stop a run.
static bool read_python_file(struct config_file *file, const char *path, struct error *error) {
  char *text = text_file_read(path, LARGEST_FILE, error);
  bool is_good = true;
  if (text && strstr(text, "gputally"))
    is_good = parse(file, path, text, error) || !strstr(text, "tool.gputally");
  free(text);
  return is_good;
}

// In a folder that everyone can write to, such as /tmp, another user could leave options for all runs below.
static bool is_planted(const char *folder, const char *path) {
  struct stat place, entry;
  if (stat(folder, &place) || lstat(path, &entry)) return false;
  return (place.st_mode & S_IWOTH) && entry.st_uid != geteuid() && entry.st_uid != place.st_uid;
}

static bool try_file(struct config_file *file, const char *folder, const char *name, struct error *error) {
  char *path = text_format("%s/%s", strcmp(folder, "/") ? folder : "", name);
  struct stat status;
  bool is_good = true;
  if (!stat(path, &status) && S_ISREG(status.st_mode) && !is_planted(folder, path))
    is_good =
        is_python_file(path) ? read_python_file(file, path, error) : config_file_read(file, path, error);
  free(path);
  return is_good;
}

bool config_file_find(struct config_file *file, struct error *error) {
  char *folder = getcwd(NULL, 0);
  bool is_good = true;
  while (folder && is_good && !file->path) {
    is_good = try_file(file, folder, OWN_FILE, error);
    if (is_good && !file->path) is_good = try_file(file, folder, PYTHON_FILE, error);
    char *parent = strcmp(folder, "/") ? text_folder(folder) : NULL;
    free(folder);
    folder = parent;
  }
  free(folder);
  return is_good;
}

void config_file_free(struct config_file *file) {
  free(file->path);
  toml_reading_free(&file->reading);
}
