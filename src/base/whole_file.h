// Writes a file whole or not at all. The content is gathered in a nameless file first, so a process that is
// killed meanwhile leaves nothing behind.
#pragma once

#include "base/error.h"

#include <stdio.h>
#include <sys/types.h>

struct whole_file {
  const char *path; // as the user gave it; "-" is standard output
  FILE *out;        // where to write; NULL if it could not be opened, which whole_file_commit explains
  int cause;        // the errno of that failure
  mode_t mode;      // the permissions that the file gets if it is new; 0 for the usual ones
};

// `path` must stay valid until the file is committed or abandoned. Links are followed.
struct whole_file whole_file_begin(const char *path);

// Puts the content in the file's place, and closes `out`.
bool whole_file_commit(struct whole_file *file, struct error *error);
void whole_file_abandon(struct whole_file *file);

// Whether writing to this path adds to a stream and replaces nothing: "-", a pipe, a device, /dev/fd/N
// or GitHub's step summary.
bool whole_file_is_stream(const char *path);

// The file that writing to `path` would replace or create: absolute, with its links followed, dangling ones
// too. NULL, with errno set, if its folder does not exist. Released with free().
char *whole_file_target(const char *path);
