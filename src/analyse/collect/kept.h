// Reads kept recordings, also those that are still being written.
#pragma once

#include "analyse/model/history.h"
#include "base/error.h"
#include "base/words.h"

#include <stdatomic.h>

// In bytes. Another thread may watch it.
struct reading_progress {
  _Atomic uint64_t done, total;
};
uint64_t kept_bytes(const char *path);

// `path` is a recording's folder or one file of it. `runs` is NULL, or names the only runs in the folder to
// read. Damage counts as lost events, and what is readable is kept. False if a file cannot be used at all;
// the others are still read.
bool kept_read(const char *path, const struct words *runs, struct reading_progress *progress,
               struct history *history, struct error *error);
