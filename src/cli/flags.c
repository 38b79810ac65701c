// gputally flags: prints the options that make a program's loads and stores visible to the watcher.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WATCHER_FILE_NAME "libgputally-watch.so"

// Clang instruments after it vectorises, and leaves wide accesses out. A later -O would undo -fno-vectorize.
#define NO_VECTORS "-Xclang -mllvm -Xclang -force-vector-width=1 -Xclang -mllvm -Xclang -slp-threshold=100000"

// Reads the start of what the compiler says for --version. A wrapper such as mpicc passes that option on.
static bool ask_version(char *compiler, char *answer, size_t size, struct error *error) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return error_set(error, "cannot run %s: %s", compiler, strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child;
  int failure =
      posix_spawnp(&child, compiler, &actions, NULL, (char *[]){compiler, "--version", NULL}, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  size_t length = 0;
  for (ssize_t got = 1; !failure && got > 0 && length<size - 1; length += got> 0 ? (size_t)got : 0)
    got = read(ends[0], answer + length, size - 1 - length);
  answer[length] = '\0';
  close(ends[0]);
  if (failure) return error_set(error, "cannot run %s: %s", compiler, strerror(failure));
  waitpid(child, NULL, 0);
  return true;
}

// Each compiler is to instrument as for ThreadSanitizer, but link the watcher in place of its library. The
// same options serve for compiling and for linking, before or after the files.
static bool print_flags(char *compiler, const char *folder, struct error *error) {
  if (strpbrk(folder, " \t\n,:;*?[$\\'\""))
    return error_set(error,
                     "compilers cannot be given gputally's folder, %s, because of a space or a mark in its "
                     "name; install it elsewhere",
                     folder);
  char version[4096];
  if (!ask_version(compiler, version, sizeof version, error)) return false;
  // wrapped.options has the linker send the program's calls of the C library and of MPI to the watcher. It
  // also keeps and exports MPI's own functions, which the watcher could otherwise not find in a static
  // library.
  if (strstr(version, "clang version"))
    printf("--start-no-unused-arguments -fsanitize=thread -fno-sanitize-link-runtime -fno-plt "
           "-Xclang -mllvm -Xclang -tsan-instrument-read-before-write " NO_VECTORS " -L%s -lgputally-watch "
           "-Wl,-rpath,%s -Wl,@%s/wrapped.options --end-no-unused-arguments\n",
           folder, folder, folder);
  else if (strstr(version, "Free Software Foundation"))
    printf("-specs=%s/watch.specs -Wl,--push-state,--no-as-needed,%s/" WATCHER_FILE_NAME
           ",--pop-state,-rpath,%s "
           "-Wl,@%s/wrapped.options\n",
           folder, folder, folder, folder);
  else
    return error_set(error, "%s is neither GCC nor Clang, and only those can show a program's accesses",
                     compiler);
  return files_flush(stdout, error);
}

int command_flags(struct request *request) {
  struct error error;
  char *folder = launch_find_helpers(WATCHER_FILE_NAME, &error);
  bool is_printed = folder && print_flags(request->options->operands[0], folder, &error);
  free(folder);
  return is_printed ? 0 : complain(&error);
}
