#include "cli/launch.h"

#include "analyse/collect/preload.h"
#include "base/text.h"
#include "cli/commands.h"
#include "format/unfollowed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// It is found from the command's own, so the two can be moved together.
char *launch_find_helpers(const char *name, struct error *error) {
  char *self = realpath("/proc/self/exe", NULL);
  char *guess = text_format("%.*s" GPUTALLY_RECORDER_FOLDER, self ? (int)(text_file_name(self) - self) : 0,
                            self ? self : "");
  char *folder = realpath(guess, NULL), *helper = text_format("%s/%s", folder ? folder : guess, name);
  bool usable = folder && !access(helper, R_OK);
  if (!usable)
    error_set(error, "cannot find the %s %s: %s", strcmp(name, RECORDER_FILE_NAME) ? "helper" : "recorder",
              helper, strerror(errno));
  free(helper);
  free(guess);
  free(self);
  if (usable) return folder;
  free(folder);
  return NULL;
}

static char *find_recorder_folder(struct error *error) {
  char *folder = launch_find_helpers(RECORDER_FILE_NAME, error);
  if (!folder || !strpbrk(folder, ":;")) return folder;
  error_set(error, "the loader cannot preload from %s, as its name has a ':' or ';'", folder);
  free(folder);
  return NULL;
}

static void prepend(const char *variable, const char *value) {
  const char *old = getenv(variable);
  char *joined = old && *old ? text_format("%s:%s", value, old) : text_format("%s", value);
  setenv(variable, joined, true);
  free(joined);
}

// Inside another gputally. Two copies of the recorder would each record every call.
static void shed_other_recorder(void) {
  char *others = preload_without_recorder(getenv("LD_PRELOAD"));
  setenv("LD_PRELOAD", others, true);
  free(others);
  const char *tool = getenv("NVTX_INJECTION64_PATH");
  if (tool && !strcmp(text_file_name(tool), RECORDER_FILE_NAME)) unsetenv("NVTX_INJECTION64_PATH");
}

static void set_environment(const char *recorder_folder, const char *run_folder) {
  if (getenv(RUN_FOLDER_VARIABLE)) shed_other_recorder();
  // LD_PRELOAD cannot hold a space, but the search path can, and that folder holds nothing else.
  bool by_search = strchr(recorder_folder, ' ');
  char *recorder =
      text_format("%s%s" RECORDER_FILE_NAME, by_search ? "" : recorder_folder, by_search ? "" : "/");
  if (by_search) prepend("LD_LIBRARY_PATH", recorder_folder);
  prepend("LD_PRELOAD", recorder);
  setenv("NVTX_INJECTION64_PATH", recorder, false);
  free(recorder);
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0"); // otherwise it refuses to come second
  setenv(RUN_FOLDER_VARIABLE, run_folder, true);
}

static _Noreturn void become_program(char **argv, pid_t supervisor, const struct inherited_signals *signals,
                                     int verdict) {
  // Whoever kills gputally means to kill the program, and SIGKILL cannot be passed on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(EXIT_TROUBLE);
  signals_hand_back(signals);
  execvp(argv[0], argv);
  int cause = errno;
  _exit(write(verdict, &cause, sizeof cause) < 0 ? EXIT_TROUBLE : EXIT_CANNOT_RUN);
}

pid_t launch(char **argv, const struct run_folder *folder, const struct inherited_signals *signals,
             int *status, struct error *error) {
  *status = EXIT_TROUBLE;
  char *recorder_folder = find_recorder_folder(error);
  if (!recorder_folder) return -1;
  unfollowed_note_command(folder->control, argv);
  int verdict[2] = {-1, -1}, cause = 0;
  pid_t supervisor = getpid(), program = pipe2(verdict, O_CLOEXEC) ? -1 : fork();
  if (!program) {
    set_environment(recorder_folder, folder->path);
    become_program(argv, supervisor, signals, verdict[1]);
  }
  if (program < 0) error_set(error, "cannot start %s: %s", argv[0], strerror(errno));
  free(recorder_folder);
  close(verdict[1]);
  if (program > 0 && read(verdict[0], &cause, sizeof cause) > 0) {
    waitpid(program, NULL, 0);
    bool is_here = cause == ENOENT && !strchr(argv[0], '/') && !access(argv[0], X_OK);
    error_set(error, "cannot run %s: %s%s", argv[0], strerror(cause),
              is_here ? "; put ./ before a program in this folder" : "");
    *status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    program = -1;
  }
  close(verdict[0]);
  return program;
}
