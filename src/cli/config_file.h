// Finds and reads a project's options: gputally.toml, or [tool.gputally] in pyproject.toml.
#pragma once

#include "base/error.h"
#include "cli/toml_reader.h"

// It starts zeroed.
struct config_file {
  char *path;                  // absolute; NULL if there is no such file
  struct toml_reading reading; // its `value` is the table of options
};

// Reads the file that --config names.
bool config_file_read(struct config_file *file, const char *path, struct error *error);

// Reads the nearest file, from the current folder up. In one folder, gputally.toml comes first, and a
// pyproject.toml counts only if it has the table. Finding none is no error.
bool config_file_find(struct config_file *file, struct error *error);

void config_file_free(struct config_file *file);
