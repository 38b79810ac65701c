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
// An extent is the room in the file for one segment. They are numbered from 0.
char *spool_file_add_extent(const struct spool_file *spool, size_t number);
