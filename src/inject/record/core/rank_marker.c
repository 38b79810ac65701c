#include "inject/record/core/rank_marker.h"

#include "format/private_folder.h"
#include "format/rank.h"
#include "inject/record/core/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The rank's first process, if this is that process or a fork of it; otherwise 0.
static pid_t first_process;
static char running_name[64], exited_name[64];

// Creates the rank's marker, and returns whether it is this process's. After an exec, it may be there
// already.
static bool take_marker(int folder) {
  char text[256];
  snprintf(text, sizeof text, "%d %s", getpid(), program_invocation_name);
  if (!symlinkat(text, folder, running_name)) return true;
  char earlier[32] = "";
  return readlinkat(folder, running_name, earlier, sizeof earlier - 1) > 0 &&
         strtol(earlier, NULL, 10) == getpid();
}

static void note_start(struct rank rank) {
  int folder = private_folder_open(process_run_folder());
  if (folder < 0) return;
  snprintf(running_name, sizeof running_name, RANK_RUNNING_NAME, rank.number, rank.count);
  snprintf(exited_name, sizeof exited_name, RANK_EXITED_NAME, rank.number, rank.count);
  if (take_marker(folder)) first_process = getpid();
  close(folder);
}

__attribute__((constructor)) static void start(void) {
  int saved = errno;
  struct rank rank = rank_of_environment();
  struct control *control = process_control();
  if (rank.count && control && !control->closed) note_start(rank);
  errno = saved;
}

void rank_marker_note_exit(void) {
  if (!first_process || first_process != getpid()) return;
  int folder = private_folder_open(process_run_folder());
  if (folder < 0) return;
  renameat(folder, running_name, folder, exited_name);
  close(folder);
}
