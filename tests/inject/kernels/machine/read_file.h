// How the tools in these folders read their input.
#pragma once

#include "inject/kernels/shadow/instrumenter.h"

#include <err.h>
#include <stdio.h>
#include <sys/stat.h>

// Ends the tool if the file cannot be opened.
static inline struct unit_code read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  struct stat status;
  if (!file || fstat(fileno(file), &status)) err(2, "%s", path);
  struct unit_code content = {.bytes = memory_zeroed((size_t)status.st_size + 1)};
  content.length = fread(content.bytes, 1, (size_t)status.st_size, file);
  fclose(file);
  return content;
}
