// Creates this process's spool on disk, and makes room in it. For one thread at a time.
//
// Both functions return shared memory that a forked child does not inherit, or NULL with errno set.
#pragma once

#include "format/spool.h"

#include <limits.h>

struct spool_file {
  char path[PATH_MAX + 32], new_path[PATH_MAX + 32];
};

struct spool_header *spool_file_create(struct spool_file *spool);
char *spool_file_add_place(const struct spool_file *spool, size_t place);
