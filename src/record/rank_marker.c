// Tells the command that this process's rank ran under the recorder, even if it never uses a GPU.
#include "format/private_folder.h"
#include "format/rank.h"
#include "record/process.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static void leave_marker(struct rank rank) {
  int folder = private_folder_open(process_run_folder());
  if (folder < 0) return;
  char name[64], text[256];
  snprintf(name, sizeof name, RANK_MARKER_NAME, rank.number, rank.count);
  snprintf(text, sizeof text, "%d %s", getpid(), program_invocation_name);
  // It fails for all but the rank's first process. After any other failure, the rank is reported as missing.
  int ignored = symlinkat(text, folder, name);
  (void)ignored;
  close(folder);
}

__attribute__((constructor)) static void mark_rank_as_present(void) {
  int saved = errno;
  struct rank rank = rank_of_environment();
  struct control *control = process_control();
  if (rank.count && control && !control->closed) leave_marker(rank);
  errno = saved;
}
