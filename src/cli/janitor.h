// Removes a run's temporary folder if gputally is killed together with its whole process group.
#pragma once

#include "analyse/collect/run_folder.h"

#include <sys/types.h>

struct janitor {
  pid_t pid; // -1 if there is none
  int line;  // it sets to work when every copy of this descriptor is closed; or -1
};

// Starts none if the folder holds a recording that is to survive a kill.
struct janitor janitor_start(struct run_folder *folder);
void janitor_dismiss(struct janitor janitor);
