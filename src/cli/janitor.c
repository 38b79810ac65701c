#include "cli/janitor.h"

#include "cli/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void be_janitor(struct run_folder *folder, int lifeline) {
  files_close_all_but((int[]){lifeline, -1});
  close(STDERR_FILENO);
  char nothing;
  while (read(lifeline, &nothing, 1) > 0) continue;
  run_folder_remove(folder);
  _exit(0);
}

struct janitor janitor_start(struct run_folder *folder) {
  int lifeline[2];
  if (folder->output || pipe2(lifeline, O_CLOEXEC)) return (struct janitor){.pid = -1, .lifeline = -1};
  pid_t janitor = fork();
  if (janitor == 0) be_janitor(folder, lifeline[0]);
  if (janitor > 0) setpgid(janitor, janitor);
  close(lifeline[0]);
  return (struct janitor){.pid = janitor, .lifeline = lifeline[1]};
}

void janitor_dismiss(struct janitor janitor) {
  if (janitor.pid < 0) return;
  kill(janitor.pid, SIGKILL);
  waitpid(janitor.pid, NULL, 0);
}
