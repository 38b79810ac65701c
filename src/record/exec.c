// Sees a process replace itself or start another, and notes when the new program will shed the recorder.
//
// These run after vfork too, so they allocate nothing and look nothing up.
#include "format/private_folder.h"
#include "record/binding.h"
#include "record/entry.h"
#include "record/process.h"
#include "record/spool_writer.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic(void *) real_execve, real_execvpe, real_fexecve, real_posix_spawn, real_posix_spawnp,
    real_system, real_popen;
static __typeof__(int(int, const char *, char *const[], char *const[],
                      int)) *next_execveat; // glibc 2.34 has it
static const char *recorder_path;

__attribute__((constructor)) static void look_up_early(void) {
  (void)REAL(execve), (void)REAL(execvpe), (void)REAL(fexecve);
  int saved = binding_begin_lookups();
  next_execveat = binding_symbol(RTLD_NEXT, "execveat");
  Dl_info recorder;
  if (dladdr((void *)&recorder_path, &recorder)) recorder_path = recorder.dli_fname;
  binding_end_lookups(saved);
}

// Of several entries, the loader goes by the last and getenv by the first.
static const char *setting_in(char *const environment[], const char *name) {
  size_t length = strlen(name);
  const char *value = "";
  for (; environment && *environment; environment++) {
    if (strncmp(*environment, name, length) != 0 || (*environment)[length] != '=') continue;
    value = *environment + length + 1;
    if (strncmp(name, "LD_", 3) != 0) break;
  }
  return value;
}

// From a folder with a space in its name, it is preloaded by its own name alone.
static bool can_find_recorder(const char *preload, const char *library_path) {
  const char *slash = recorder_path ? strrchr(recorder_path, '/') : NULL;
  return !slash || strstr(preload, "/" RECORDER_FILE_NAME) ||
         memmem(library_path, strlen(library_path), recorder_path, (size_t)(slash - recorder_path));
}

// With effective ids that are not the real ones, the loader ignores the recorder.
static bool can_join_run(void) {
  if (geteuid() != getuid() || getegid() != getgid()) return false;
  int folder = private_folder_open(process_run_folder());
  if (folder < 0) return errno == EMFILE || errno == ENFILE; // the exec may free some
  close(folder);
  return true;
}

// Why a program with this environment would not be a part of our run, or GAP_NONE.
static enum gap_reason why_outside_run(char *const environment[]) {
  const char *preload = setting_in(environment, "LD_PRELOAD"),
             *folder = setting_in(environment, RUN_FOLDER_VARIABLE);
  if (!strstr(preload, RECORDER_FILE_NAME) || !*folder) return GAP_SCRUBBED_ENVIRONMENT;
  if (strcmp(folder, process_run_folder()) != 0) return GAP_INNER_RUN;
  int saved = errno;
  bool reaches = can_find_recorder(preload, setting_in(environment, "LD_LIBRARY_PATH")) && can_join_run();
  errno = saved;
  return reaches ? GAP_NONE : GAP_OUT_OF_REACH;
}

// What names a program. One that is started through a descriptor has only a hint, which may lead to no file.
enum naming { BY_PATH, BY_SEARCH, BY_HINT };

// Notes that process `pid` runs this program, or is about to.
static void review(pid_t pid, const char *program, enum naming naming, char *const environment[]) {
  struct control *control = process_control();
  if (!control) return;
  int saved = errno;
  enum gap_reason reason = why_outside_run(environment);
  if (!reason) control_expect(control, (uint32_t)pid);
  bool is_found = program && control_note_escape(control, program, naming != BY_PATH, reason);
  if (reason && !is_found && (naming == BY_HINT || pid != getpid()))
    control_add_gap(control, reason, program ? program : "a program", 0);
  errno = saved;
}

static void set_out(const char *program, enum naming naming, char *const environment[]) {
  review(getpid(), program, naming, environment);
  spool_set_ending(ENDING_EXEC, 0);
}

static int came_back(int result) {
  spool_set_ending(ENDING_UNKNOWN, 0);
  struct control *control = process_control();
  if (control) control_stop_expecting(control, (uint32_t)getpid());
  return result;
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
  set_out(path, BY_PATH, envp);
  return came_back(REAL(execve)(path, argv, envp));
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[]) {
  set_out(file, BY_SEARCH, envp);
  return came_back(REAL(execvpe)(file, argv, envp));
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[]) {
  set_out(argv[0], BY_HINT, envp);
  return came_back(REAL(fexecve)(fd, argv, envp));
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags) {
  set_out(*path ? path : argv[0], BY_HINT, envp);
  return came_back(next_execveat ? next_execveat(fd, path, argv, envp, flags)
                                 : (int)syscall(SYS_execveat, fd, path, argv, envp, flags));
}

EXPORTED int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
EXPORTED int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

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
  return exec(program, argv, ends_with_environment ? va_arg(rest, char **) : environ);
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

static int spawn_by(__typeof__(&posix_spawn) spawn, enum naming naming, pid_t *pid, const char *program,
                    const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                    char *const argv[], char *const envp[]) {
  pid_t unwanted, *child = pid ? pid : &unwanted;
  int failure = spawn(child, program, actions, attributes, argv, envp);
  if (!failure) review(*child, program, naming, envp);
  return failure;
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) {
  return spawn_by(REAL(posix_spawn), BY_PATH, pid, path, actions, attributes, argv, envp);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) {
  return spawn_by(REAL(posix_spawnp), BY_SEARCH, pid, file, actions, attributes, argv, envp);
}

// These start a shell through the C library's private posix_spawn.
static void review_command(const char *command) {
  enum gap_reason reason = command && process_control() ? why_outside_run(environ) : GAP_NONE;
  if (reason) process_note_gap(reason, command, 0);
}

EXPORTED int system(const char *command) {
  review_command(command);
  return REAL(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  review_command(command);
  return REAL(popen)(command, mode);
}
