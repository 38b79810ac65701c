#include "cli/janitor.h"

#include "cli/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct janitor janitor_start(struct run_folder *folder) {
  int line[2];
  if (folder->output || pipe2(line, O_CLOEXEC)) return (struct janitor){-1, -1};
  pid_t janitor = fork();
  if (janitor) {
    if (janitor > 0) setpgid(janitor, janitor);
    close(line[0]);
    return (struct janitor){janitor, line[1]};
  }
  files_let_go((int[]){line[0], -1});
  close(STDERR_FILENO);
  char nothing;
  while (read(line[0], &nothing, 1) > 0) continue;
  run_folder_remove(folder);
  _exit(0);
}

void janitor_dismiss(struct janitor janitor) {
  if (janitor.pid < 0) return;
  kill(janitor.pid, SIGKILL);
  waitpid(janitor.pid, NULL, 0);
}
