// Follows a run's processes while they record.
#pragma once

#include "analyse/collect/run_folder.h"
#include "analyse/model/history.h"

#include <sys/types.h>

struct live_run {
  struct run_folder *folder;
  pid_t program;
  const char *command;
  uint64_t size_limit; // of each kept recording
  uint64_t began;      // by clock_steady
  int news;            // a pipe on which the program's wait status arrives
  int status;          // that status, afterwards
};

// Returns when the program has ended, and its children have too or have had a moment to. False if a
// recording could not be kept; the history is whole all the same.
bool live_follow(struct live_run *run, struct history *history, struct error *error);
