// The runs whose recordings share a folder.
#pragma once

#include "base/words.h"

#include <stdint.h>

struct kept_run {
  char *name;         // with which its files' names begin
  struct words files; // their paths
  uint64_t ended;     // when the last of them was written, in nanoseconds since 1970
};
typedef LIST(struct kept_run) kept_run_list;

// The runs that have finished, the earliest first. The list is empty if `folder` is none.
kept_run_list kept_runs_list(const char *folder);
void kept_runs_free(kept_run_list *runs);

// What a recording says about its process at its very start.
struct kept_process {
  char *command; // as command_line.h describes; NULL if the file cannot be read. Released with free().
  uint32_t rank;
};
struct kept_process kept_runs_process_of(const char *path);
