// gputally flags: prints the options that make a program's loads and stores visible to the watcher.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/options_file.h"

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

// Adds an option that is `start`, gputally's folder, and `end`.
static void add_with_folder(char **options, const char *start, const char *folder, const char *end) {
  char *word = text_format("%s%s%s", start, folder, end);
  options_file_append(options, word);
  free(word);
}

// The same for an option of the linker's. -Wl would split it at a comma.
static void add_for_linker(char **options, const char *start, const char *folder, const char *end) {
  text_append(options, "%s", strchr(folder, ',') ? "--for-linker=" : "-Wl,");
  add_with_folder(options, start, folder, end);
}

static void add_for_clang(char **options, const char *folder) {
  text_append(options, "-fsanitize=thread -fno-sanitize-link-runtime -fno-plt "
                       "-Xclang -mllvm -Xclang -tsan-instrument-read-before-write " NO_VECTORS " ");
  add_with_folder(options, "-L", folder, "");
  text_append(options, "-lgputally-watch ");
}

static void add_for_gcc(char **options, const char *folder) {
  add_with_folder(options, "-specs=", folder, "/watch.specs");
#ifdef __x86_64__
  add_with_folder(options, "-specs=", folder, "/inlined_checks.specs");
  add_with_folder(options, "-B", folder, "/");
#endif
  text_append(options, "-Wl,--push-state,--no-as-needed ");
  add_for_linker(options, "", folder, "/" WATCHER_FILE_NAME);
  text_append(options, "-Wl,--pop-state ");
}

// Each compiler is to instrument as for ThreadSanitizer, but link the watcher in place of its library. The
// same options serve for compiling and for linking, before or after the files. Released with free().
static char *options_for(bool is_clang, const char *folder) {
  char *options = NULL;
  if (is_clang) {
    text_append(&options, "--start-no-unused-arguments ");
    add_for_clang(&options, folder);
  } else {
    add_for_gcc(&options, folder);
  }
  text_append(&options, "-Wl,-rpath ");
  add_for_linker(&options, "", folder, "");
  // wrapped.options has the linker send the program's calls of the C library and of MPI to the watcher. It
  // also keeps and exports MPI's own functions, which the watcher could otherwise not find in a static
  // library.
  add_for_linker(&options, "@", folder, "/wrapped.options");
  if (is_clang) text_append(&options, "--end-no-unused-arguments ");
  options[strlen(options) - 1] = '\0'; // the last space
  return options;
}

static bool print_as_file(const char *options, struct error *error) {
  char *path = options_file_write(options, error);
  if (!path) return false;
  printf("@%s\n", path);
  free(path);
  return true;
}

static bool print_flags(char *compiler, const char *folder, struct error *error) {
  if (strpbrk(folder, ":;$\n"))
    return error_set(
        error,
        "the loader cannot search gputally's folder, %s, as its name has a ':', ';', '$' or line break; "
        "install it elsewhere",
        folder);
  char version[4096];
  if (!ask_version(compiler, version, sizeof version, error)) return false;
  bool is_clang = strstr(version, "clang version");
  if (!is_clang && !strstr(version, "Free Software Foundation"))
    return error_set(error, "%s is neither GCC nor Clang, and only those can show a program's accesses",
                     compiler);
  char *options = options_for(is_clang, folder);
  bool is_printed = true;
  if (options_file_is_needed_for(folder))
    is_printed = print_as_file(options, error);
  else
    puts(options);
  free(options);
  return is_printed && files_flush(stdout, error);
}

int command_flags(struct request *request) {
  struct error error;
  char *folder = launch_find_helpers(WATCHER_FILE_NAME, &error);
  bool is_printed = folder && print_flags(request->options->operands[0], folder, &error);
  free(folder);
  return is_printed ? 0 : complain(&error);
}
