// The janitor is an idle child in a process group of its own. It removes a run's temporary folder if gputally
// is killed together with its whole process group.
#pragma once

#include "analyse/collect/run_folder.h"

#include <sys/types.h>

struct janitor {
  pid_t pid;    // -1 if there is none
  int lifeline; // a pipe; the janitor removes the folder when every copy of this end is closed. Or -1.
};

// Starts none if the folder holds a recording that is to survive a kill.
struct janitor janitor_start(struct run_folder *folder);
void janitor_dismiss(struct janitor janitor);
