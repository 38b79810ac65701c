#include "cli/launch.h"

#include "analyse/collect/preload.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/mistakes.h"
#include "runtimes/unfollowed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Where the helpers should be. That is reckoned from the command's own folder, so the two can be moved
// together.
static char *expected_helper_folder(void) {
  char *self = realpath("/proc/self/exe", NULL);
  if (!self) return text_copy(GPUTALLY_RECORDER_FOLDER);
  char *own_folder = text_folder(self);
  char *expected = text_path_in(own_folder, GPUTALLY_RECORDER_FOLDER);
  free(own_folder);
  free(self);
  return expected;
}

char *launch_find_helpers(const char *name, struct error *error) {
  char *expected = expected_helper_folder();
  char *folder = realpath(expected, NULL);
  char *helper = text_format("%s/%s", folder ? folder : expected, name);
  if (!folder || access(helper, R_OK)) {
    const char *noun = strcmp(name, RECORDER_FILE_NAME) ? "helper" : "recorder";
    error_set(error, "cannot find the %s %s: %s", noun, helper, strerror(errno));
    free(folder);
    folder = NULL;
  }
  free(helper);
  free(expected);
  return folder;
}

static char *find_recorder_folder(struct error *error) {
  char *folder = launch_find_helpers(RECORDER_FILE_NAME, error);
  if (!folder || !strpbrk(folder, ":;")) return folder;
  error_set(error, "the loader cannot preload from %s, as its name has a ':' or ';'", folder);
  free(folder);
  return NULL;
}

// Puts `value` first in an environment variable that is a list with colons.
static void prepend(const char *variable, const char *value) {
  const char *old = getenv(variable);
  char *joined = text_format("%s", value);
  if (old && *old) text_append(&joined, ":%s", old);
  setenv(variable, joined, true);
  free(joined);
}

// For a gputally that runs inside another. Two copies of the recorder would each record every call.
static void remove_outer_recorder(void) {
  char *others = preload_without_recorder(getenv("LD_PRELOAD"));
  setenv("LD_PRELOAD", others, true);
  free(others);
  const char *tool = getenv("NVTX_INJECTION64_PATH");
  if (tool && !strcmp(text_file_name(tool), RECORDER_FILE_NAME)) unsetenv("NVTX_INJECTION64_PATH");
}

// The recorder gives these same settings back to children that lose them: see child_environment.c.
static void set_environment(const char *recorder_folder, const char *run_folder) {
  if (getenv(RUN_FOLDER_VARIABLE)) remove_outer_recorder();
  char *recorder;
  if (strchr(recorder_folder, ' ')) {
    // LD_PRELOAD cannot hold a space, but the search path can, and that folder holds nothing else.
    prepend("LD_LIBRARY_PATH", recorder_folder);
    recorder = text_copy(RECORDER_FILE_NAME);
  } else {
    recorder = text_path_in(recorder_folder, RECORDER_FILE_NAME);
  }
  prepend("LD_PRELOAD", recorder);
  setenv("NVTX_INJECTION64_PATH", recorder, false);
  free(recorder);
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0"); // or ASan refuses to come after the recorder
  setenv(RUN_FOLDER_VARIABLE, run_folder, true);
}

// Runs in the child. If the exec fails, its errno goes to the supervisor through `failure_pipe`.
static _Noreturn void become_program(char **argv, pid_t supervisor, const struct inherited_signals *signals,
                                     int failure_pipe) {
  // Whoever kills gputally means to kill the program, and SIGKILL cannot be passed on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(EXIT_TROUBLE);
  signals_hand_back(signals);
  execvp(argv[0], argv);
  int cause = errno;
  if (write(failure_pipe, &cause, sizeof cause) < 0) _exit(EXIT_TROUBLE);
  _exit(EXIT_CANNOT_RUN);
}

// Waits until the child has become the program, which closes the pipe. Returns 0, or the errno of its exec.
static int await_exec(pid_t child, int failure_pipe) {
  int cause = 0;
  if (read(failure_pipe, &cause, sizeof cause) <= 0) return 0;
  waitpid(child, NULL, 0);
  return cause;
}

// Returns the exit status that a shell gives for such a failure. Takes over `advice`, which may be NULL.
static int explain_exec_failure(const char *program, int cause, char *advice, struct error *error) {
  error_set(error, "cannot run %s: %s%s%s", program, strerror(cause), advice ? "; " : "",
            text_or(advice, ""));
  free(advice);
  return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

pid_t launch(char **argv, const struct run_folder *folder, const struct inherited_signals *signals,
             int *status, struct error *error) {
  char *advice = mistakes_find_bare_script(argv[0]);
  if (advice) {
    *status = explain_exec_failure(argv[0], ENOEXEC, advice, error);
    return -1;
  }
  *status = EXIT_TROUBLE;
  char *recorder_folder = find_recorder_folder(error);
  if (!recorder_folder) return -1;
  unfollowed_note_command(folder->control, argv);
  LOG("starts the program with %s/" RECORDER_FILE_NAME " preloaded", recorder_folder);

  int failure_pipe[2] = {-1, -1};
  pid_t supervisor = getpid();
  pid_t program = pipe2(failure_pipe, O_CLOEXEC) ? -1 : fork();
  if (program == 0) {
    set_environment(recorder_folder, folder->path);
    become_program(argv, supervisor, signals, failure_pipe[1]);
  }
  if (program < 0) error_set(error, "cannot start %s: %s", argv[0], strerror(errno));
  free(recorder_folder);
  close(failure_pipe[1]);
  int cause = program > 0 ? await_exec(program, failure_pipe[0]) : 0;
  close(failure_pipe[0]);
  if (!cause) return program;
  *status = explain_exec_failure(argv[0], cause, mistakes_explain_exec(argv[0], cause), error);
  return -1;
}
