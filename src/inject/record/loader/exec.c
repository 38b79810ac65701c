// Follows a process as it replaces itself or starts another. The new program gets back the settings that make
// it a part of the run. If the recorder cannot be loaded into it even so, that is noted.
//
// These run after vfork too, so they do not use the allocator and look nothing up.
#include "inject/record/loader/exec.h"

#include "base/log.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/process.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/child_environment.h"
#include "runtimes/unfollowed.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  LARGEST_STACK_ENVIRONMENT = 2048,
  LONGEST_ARGUMENT = 128 * 1024, // the kernel's limit
};

typedef int spawn_function(int *child, const char *program, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]);
typedef int execveat_function(int folder, const char *path, char *const argv[], char *const envp[],
                              int flags);

static _Atomic(void *) real_execve, real_execvpe, real_fexecve, real_posix_spawn, real_posix_spawnp,
    real_system, real_popen;
static execveat_function *next_execveat;                     // from glibc 2.34
static spawn_function *next_pidfd_spawn, *next_pidfd_spawnp; // from glibc 2.39

// A look-up after vfork would not be safe, so they are all made as the recorder is loaded.
__attribute__((constructor)) static void look_up_early(void) {
  (void)REAL(execve);
  (void)REAL(execvpe);
  (void)REAL(fexecve);
  int saved = binding_begin_lookups();
  next_execveat = binding_symbol(RTLD_NEXT, "execveat");
  next_pidfd_spawn = binding_symbol(RTLD_NEXT, "pidfd_spawn");
  next_pidfd_spawnp = binding_symbol(RTLD_NEXT, "pidfd_spawnp");
  binding_end_lookups(saved);
}

int exec_unrecorded(const char *path, char *const arguments[], char *const environment[]) {
  return REAL(execve)(path, arguments, environment);
}

// A call that starts a program.
struct start_call {
  int (*call)(const struct start_call *start, char *const environment[]); // makes the real one
  const char *program;
  bool searches; // in PATH
  char *const *arguments;
  int descriptor, flags; // of fexecve and execveat
  spawn_function *spawn; // NULL for an exec. The rest are its arguments.
  int *child;
  const posix_spawn_file_actions_t *actions;
  const posix_spawnattr_t *attributes;
};

// Finds the file that will run. For a spawn this can fail, since its actions may change the current folder.
static bool find_file(const struct start_call *start, char path[PATH_MAX]) {
  if (!start->program) return false;
  if (start->descriptor == AT_FDCWD || start->program[0] == '/')
    return unfollowed_find_program(start->program, start->searches, path);
  if (start->program[0])
    snprintf(path, PATH_MAX, "/proc/self/fd/%d/%s", start->descriptor, start->program);
  else
    snprintf(path, PATH_MAX, "/proc/self/fd/%d", start->descriptor);
  return !access(path, X_OK);
}

static const char *obstacle_in_words(enum gap_reason reason) {
  switch (reason) {
  case GAP_STATIC_PROGRAM: return "it is linked statically";
  case GAP_PRIVILEGED_PROGRAM: return "it is setuid or setgid";
  case GAP_OTHER_LOADER: return "it is built for another loader";
  case GAP_INNER_RUN: return "it runs under a gputally of its own";
  case GAP_OUT_OF_REACH: return "it cannot reach gputally's files";
  default: return "its environment cannot be restored";
  }
}

static void note_unfollowed(enum gap_reason reason, char path[PATH_MAX], char *const arguments[]) {
  LOG("leaves out %s: %s", path, obstacle_in_words(reason));
  unfollowed_note_program(process_control(), reason, path, arguments);
}

// Why the program will not be a part of the run even with its environment restored, or GAP_NONE. If there is
// a reason, it is noted. This has a frame of its own, so that the path is off the stack during the real call.
static __attribute__((noinline)) enum gap_reason review(const struct start_call *start,
                                                        char *const environment[]) {
  char path[PATH_MAX];
  bool is_found = find_file(start, path);
  enum gap_reason reason = GAP_NONE;
  if (child_environment_is_inner_run(environment))
    reason = GAP_INNER_RUN;
  else if (!child_environment_reaches_run())
    reason = GAP_OUT_OF_REACH;
  else if (is_found)
    reason = unfollowed_obstacle(path);
  if (is_found) LOG("starts %s", path);
  if (reason && is_found) note_unfollowed(reason, path, start->arguments);
  return reason;
}

// Unmaps pages with the system call, because the recorder's own munmap would record it as the program's
// doing.
static void unmap(void *pages, size_t bytes) {
  int saved = errno;
  if (pages) syscall(SYS_munmap, pages, bytes);
  errno = saved;
}

// An environment that is too large for the stack gets pages of its own. After vfork, an exec that succeeds
// leaves those behind in the parent. Parent and child share the thread's variables, so the pages are
// remembered there, and released when the thread next starts a program.
static int call_with_large_environment(const struct start_call *start, char *const environment[],
                                       size_t bytes) {
  static _Thread_local struct {
    void *pages;
    size_t bytes;
  } left __attribute__((tls_model("initial-exec")));
  unmap(left.pages, left.bytes);
  void *pages = thread_map_pages(bytes);
  left.pages = pages;
  left.bytes = bytes;
  if (!pages) process_note_gap(GAP_NOT_RECORDED, start->program, ENOMEM);
  int result = start->call(start, pages ? child_environment_restore(environment, pages) : environment);
  left.pages = NULL;
  unmap(pages, bytes);
  return result;
}

static int call_with_restored_environment(const struct start_call *start, char *const environment[]) {
  size_t bytes = child_environment_bytes(environment);
  if (!bytes) return start->call(start, environment);
  LOG("puts back gputally's variables, which the program left out of its child's environment");
  if (bytes > LARGEST_STACK_ENVIRONMENT) return call_with_large_environment(start, environment, bytes);
  void *memory[bytes / sizeof(void *) + 1];
  return start->call(start, child_environment_restore(environment, memory));
}

// A static program gets the settings too, and hands them on to the programs that it starts.
static int call_as_reviewed(const struct start_call *start, char *const environment[],
                            enum gap_reason reason) {
  if (reason == GAP_NONE || reason == GAP_STATIC_PROGRAM)
    return call_with_restored_environment(start, environment);
  return start->call(start, environment);
}

// Makes an exec. It returns only if that fails, and then takes back what it has announced.
static int replace_process(const struct start_call *start, char *const environment[]) {
  struct control *control = process_control();
  if (!control) return start->call(start, environment);
  enum gap_reason reason = review(start, environment);
  if (!reason) control_expect(control, (uint32_t)getpid());
  spool_set_ending(ENDING_EXEC, 0);
  int result = call_as_reviewed(start, environment, reason);
  spool_set_ending(ENDING_UNKNOWN, 0);
  control_stop_expecting(control, (uint32_t)getpid());
  return result;
}

static int call_execve(const struct start_call *start, char *const environment[]) {
  if (start->searches) return REAL(execvpe)(start->program, start->arguments, environment);
  return REAL(execve)(start->program, start->arguments, environment);
}

static int call_fexecve(const struct start_call *start, char *const environment[]) {
  return REAL(fexecve)(start->descriptor, start->arguments, environment);
}

static int call_execveat(const struct start_call *start, char *const environment[]) {
  if (next_execveat)
    return next_execveat(start->descriptor, start->program, start->arguments, environment, start->flags);
  return (int)syscall(SYS_execveat, start->descriptor, start->program, start->arguments, environment,
                      start->flags);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
  struct start_call start = {.call = call_execve, .program = path, .arguments = argv, .descriptor = AT_FDCWD};
  return replace_process(&start, envp);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[]) {
  struct start_call start = {
      .call = call_execve, .program = file, .searches = true, .arguments = argv, .descriptor = AT_FDCWD};
  return replace_process(&start, envp);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[]) {
  struct start_call start = {.call = call_fexecve, .program = "", .arguments = argv, .descriptor = fd};
  return replace_process(&start, envp);
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags) {
  struct start_call start = {
      .call = call_execveat, .program = path, .arguments = argv, .descriptor = fd, .flags = flags};
  return replace_process(&start, envp);
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
EXPORTED int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

// For execl and its kin: gathers the arguments up to their NULL into an array on the stack.
static int exec_list(__typeof__(&execve) exec, const char *program, const char *first, va_list rest,
                     bool ends_with_environment) {
  size_t count = 1;
  va_list counting;
  va_copy(counting, rest);
  for (const char *argument = first; argument; argument = va_arg(counting, const char *)) count++;
  va_end(counting);
  char *argv[count];
  argv[0] = (char *)first;
  for (size_t i = 1; i < count; i++) argv[i] = va_arg(rest, char *);
  char **environment = ends_with_environment ? va_arg(rest, char **) : environ;
  return exec(program, argv, environment);
}

#define EXEC_LIST(name, exec, ends_with_environment)                                                         \
  EXPORTED int name(const char *program, const char *first, ...) {                                           \
    va_list rest;                                                                                            \
    va_start(rest, first);                                                                                   \
    int result = exec_list(exec, program, first, rest, ends_with_environment);                               \
    va_end(rest);                                                                                            \
    return result;                                                                                           \
  }
EXEC_LIST(execl, execve, false)
EXEC_LIST(execlp, execvpe, false)
EXEC_LIST(execle, execve, true)

static int call_spawn(const struct start_call *start, char *const environment[]) {
  return start->spawn(start->child, start->program, start->actions, start->attributes, start->arguments,
                      environment);
}

// Reviews a spawned child again, because the spawn's actions may have changed the folder that a relative path
// starts from. /proc shows which file really runs. `reason` is the result of the first review.
static __attribute__((noinline)) enum gap_reason review_running(const struct start_call *start, pid_t child,
                                                                enum gap_reason reason) {
  bool is_from_path = start->searches && !strchr(start->program, '/');
  if (!start->actions || start->program[0] == '/' || is_from_path) return reason;
  char link[32], path[PATH_MAX];
  snprintf(link, sizeof link, "/proc/%d/exe", child);
  ssize_t length = readlink(link, path, sizeof path - 1);
  if (length <= 0) return reason;
  path[length] = '\0';
  if (!reason) reason = unfollowed_obstacle(path);
  if (reason) note_unfollowed(reason, path, start->arguments);
  return reason;
}

// `child` receives a process's number if `gives_pid`, and otherwise a descriptor.
static int spawn_by(spawn_function *spawn, bool searches, bool gives_pid, int *child, const char *program,
                    const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                    char *const argv[], char *const envp[]) {
  struct control *control = process_control();
  if (!control) return spawn(child, program, actions, attributes, argv, envp);
  pid_t unwanted;
  if (!child && gives_pid) child = &unwanted;
  struct start_call start = {.call = call_spawn,
                             .program = program,
                             .searches = searches,
                             .arguments = argv,
                             .descriptor = AT_FDCWD,
                             .spawn = spawn,
                             .child = child,
                             .actions = actions,
                             .attributes = attributes};
  int saved = errno;
  enum gap_reason reason = review(&start, envp);
  errno = saved;
  int failure = call_as_reviewed(&start, envp, reason);
  if (failure || !gives_pid) return failure;
  saved = errno;
  if (!review_running(&start, *child, reason)) control_expect(control, (uint32_t)*child);
  errno = saved;
  return 0;
}

// An older C library has no pidfd_spawn. ENOSYS is also what pidfd_spawn gives on a kernel that is too old
// for it.
#define SPAWN(name, function, searches, gives_pid)                                                           \
  EXPORTED int name(int *child, const char *program, const posix_spawn_file_actions_t *actions,              \
                    const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) {           \
    spawn_function *spawn = function;                                                                        \
    if (!spawn) return ENOSYS;                                                                               \
    return spawn_by(spawn, searches, gives_pid, child, program, actions, attributes, argv, envp);            \
  }
SPAWN(posix_spawn, REAL(posix_spawn), false, true)
SPAWN(posix_spawnp, REAL(posix_spawnp), true, true)
SPAWN(pidfd_spawn, next_pidfd_spawn, false, false)
SPAWN(pidfd_spawnp, next_pidfd_spawnp, true, false)

static __attribute__((noinline)) void note_shell(char *const arguments[]) {
  char path[PATH_MAX] = _PATH_BSHELL;
  note_unfollowed(GAP_SCRUBBED_ENVIRONMENT, path, arguments);
}

// system and popen give `environ` to a shell through the C library's private posix_spawn. Other threads may
// be reading that variable, so it is left alone, and the command is wrapped in one that exports the settings.
// Returns that in `*bytes` of new pages, or NULL if the command can stay as it is.
static char *wrap_command(const char *command, size_t *bytes) {
  if (!command || !process_control()) return NULL;
  int saved = errno;
  char *const arguments[] = {"sh", "-c", (char *)command, NULL};
  struct start_call shell = {.program = _PATH_BSHELL, .arguments = arguments, .descriptor = AT_FDCWD};
  enum gap_reason reason = review(&shell, environ);
  char *wrapped = NULL;
  if ((reason == GAP_NONE || reason == GAP_STATIC_PROGRAM) && child_environment_bytes(environ)) {
    *bytes = child_environment_wrap_command(environ, command, NULL);
    wrapped = *bytes <= LONGEST_ARGUMENT ? thread_map_pages(*bytes) : NULL;
    if (wrapped)
      child_environment_wrap_command(environ, command, wrapped);
    else
      note_shell(arguments);
  }
  errno = saved;
  return wrapped;
}

EXPORTED int system(const char *command) {
  size_t bytes = 0;
  char *wrapped = wrap_command(command, &bytes);
  int status = REAL(system)(wrapped ? wrapped : command);
  unmap(wrapped, bytes);
  return status;
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  size_t bytes = 0;
  char *wrapped = wrap_command(command, &bytes);
  FILE *stream = REAL(popen)(wrapped ? wrapped : command, mode);
  unmap(wrapped, bytes);
  return stream;
}
