#include "runtimes/unfollowed.h"

#include "runtimes/gpu_traces.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SCRIPT_LINE_BYTES = 256 }; // the kernel reads no more of a #! line

static bool is_program(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

// An empty folder is the current one.
static bool is_program_in(const char *folder, size_t folder_length, const char *name, size_t name_length,
                          char path[PATH_MAX]) {
  if (folder_length + 1 + name_length >= PATH_MAX) return false;
  char *end = mempcpy(path, folder, folder_length);
  if (folder_length) *end++ = '/';
  end = mempcpy(end, name, name_length);
  *end = '\0';
  return is_program(path);
}

static bool find_program(const char *name, size_t length, bool search, char path[PATH_MAX]) {
  if (!search || memchr(name, '/', length)) return is_program_in("", 0, name, length, path);
  const char *folder = getenv("PATH");
  if (!folder) folder = "/bin:/usr/bin"; // as execvp does
  for (;; folder++) {
    size_t folder_length = strcspn(folder, ":");
    if (is_program_in(folder, folder_length, name, length, path)) return true;
    folder += folder_length;
    if (!*folder) return false;
  }
}

bool unfollowed_find_program(const char *name, bool search, char path[PATH_MAX]) {
  return find_program(name, strlen(name), search, path);
}

// The loader ignores LD_PRELOAD in a program that gains privileges.
static bool gains_privileges(const char *path) {
  struct stat status;
  if (stat(path, &status)) return false;
  bool asks = ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
              ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
              (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
  if (!asks || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return false;
  struct statfs file_system;
  return statfs(path, &file_system) || !(file_system.f_flags & ST_NOSUID);
}

// A program takes a preloaded library only if it names a loader, and our library fits only glibc's 64-bit
// one.
static enum gap_reason obstacle_in_elf(int file, const char *path) {
  Elf64_Ehdr header;
  if (pread(file, &header, sizeof header, 0) != sizeof header) return GAP_NONE;
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return GAP_OTHER_LOADER;
  for (size_t i = 0; i < header.e_phnum; i++) {
    Elf64_Phdr segment;
    off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
    if (pread(file, &segment, sizeof segment, offset) != sizeof segment) return GAP_NONE;
    if (segment.p_type != PT_INTERP) continue;
    char loader[SCRIPT_LINE_BYTES] = "";
    bool is_musl =
        pread(file, loader, sizeof loader - 1, (off_t)segment.p_offset) > 0 && strstr(loader, "/ld-musl-");
    return is_musl ? GAP_OTHER_LOADER : GAP_NONE;
  }
  // The loader itself has no interpreter, yet it honours a preload.
  return strstr(path, "/ld-linux") || strstr(path, "/ld.so") ? GAP_NONE : GAP_STATIC_PROGRAM;
}

// For a script, `interpreter` receives the program that its first line names. Otherwise it is left empty.
static enum gap_reason obstacle_in_file(const char *path, char interpreter[SCRIPT_LINE_BYTES]) {
  char start[SCRIPT_LINE_BYTES] = "";
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool is_read = file >= 0 && read(file, start, sizeof start - 1) > 0;
  enum gap_reason reason = GAP_NONE;
  interpreter[0] = '\0';
  if (is_read && !strncmp(start, "#!", 2)) {
    const char *name = start + 2 + strspn(start + 2, " \t");
    size_t length = strcspn(name, " \t\n");
    memcpy(interpreter, name, length);
    interpreter[length] = '\0';
  } else if (gains_privileges(path)) {
    reason = GAP_PRIVILEGED_PROGRAM;
  } else if (is_read && !memcmp(start, ELFMAG, SELFMAG)) {
    reason = obstacle_in_elf(file, path);
  }
  if (file >= 0) close(file);
  return reason;
}

enum gap_reason unfollowed_obstacle(const char *path) {
  char interpreter[SCRIPT_LINE_BYTES], next[SCRIPT_LINE_BYTES];
  enum gap_reason reason = obstacle_in_file(path, interpreter);
  return interpreter[0] ? obstacle_in_file(interpreter, next) : reason;
}

// Makes the path one that the analyst can use, which has another current folder and other descriptors.
// realpath would allocate. False if there is no such file.
static bool make_absolute(char path[PATH_MAX]) {
  int file = open(path, O_PATH | O_CLOEXEC);
  if (file < 0) return false;
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  ssize_t length = readlink(link, path, PATH_MAX - 1);
  if (length > 0) path[length] = '\0';
  close(file);
  return true;
}

// A hash that changes when the file does.
static uint64_t identity_of(const struct stat *status) {
  const uint64_t parts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                            (uint64_t)status->st_ctim.tv_sec, (uint64_t)status->st_ctim.tv_nsec};
  uint64_t identity = 1;
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
    identity = (identity ^ parts[i]) * 0x9E3779B97F4A7C15u;
  return identity;
}

// Whether the program, or a script's interpreter, is static and has no GPU code. It is examined here, before
// it can be removed, and once only, since it may be large.
static bool is_static_helper(struct control *control, const char *path) {
  char interpreter[SCRIPT_LINE_BYTES];
  if (obstacle_in_file(path, interpreter) != GAP_STATIC_PROGRAM && !interpreter[0]) return false;
  if (interpreter[0] && unfollowed_obstacle(interpreter) != GAP_STATIC_PROGRAM) return false;
  const char *program = interpreter[0] ? interpreter : path;
  struct stat status;
  if (stat(program, &status)) return false;
  uint64_t identity = identity_of(&status);
  _Atomic uint64_t *known = &control->static_helpers[(identity >> 32) % STATIC_HELPER_SLOTS];
  if (*known == identity) return true;
  if (gpu_traces_in_file(program)) return false;
  *known = identity;
  return true;
}

static void note_file(struct control *control, enum gap_reason reason, char path[PATH_MAX]) {
  if (is_static_helper(control, path)) return;
  make_absolute(path);
  control_add_file_gap(control, reason, path, "");
}

static bool starts_other_programs(const char *path) {
  static const char *const launchers[] = {
      "sudo", "su",   "doas",  "runuser", "pkexec",  "setpriv", "sh",      "bash",   "dash",   "zsh",
      "env",  "nice", "nohup", "time",    "timeout", "numactl", "taskset", "setsid", "stdbuf", "chrt"};
  const char *slash = strrchr(path, '/');
  const char *name = slash ? slash + 1 : path;
  for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++)
    if (!strcmp(name, launchers[i])) return true;
  return false;
}

// Notes the first program that a launcher's arguments name. An argument may be a shell's command line, in
// which each of the commands has a program of its own.
static void note_launched(struct control *control, enum gap_reason reason, char *const arguments[],
                          char path[PATH_MAX]) {
  bool wants_program = true;
  for (; *arguments && wants_program; arguments++) {
    bool is_one_word = unfollowed_find_program(*arguments, true, path);
    for (const char *word = *arguments; *word;) {
      size_t length = is_one_word ? strlen(word) : strcspn(word, " \t\n;|&()'\"");
      if (length && wants_program && find_program(word, length, true, path) && !starts_other_programs(path)) {
        note_file(control, reason, path);
        wants_program = false;
      }
      if (!length && strchr("\n;|&", *word)) wants_program = true;
      word += length ? length : 1;
    }
  }
}

void unfollowed_note_program(struct control *control, enum gap_reason reason, char path[PATH_MAX],
                             char *const arguments[]) {
  // A static launcher hands its environment on, so what it starts is followed.
  if (reason == GAP_STATIC_PROGRAM || !starts_other_programs(path))
    note_file(control, reason, path);
  else if (arguments && arguments[0])
    note_launched(control, reason == GAP_PRIVILEGED_PROGRAM ? GAP_OUT_OF_REACH : reason, arguments + 1, path);
}

void unfollowed_note_command(struct control *control, char *const arguments[]) {
  char path[PATH_MAX];
  if (!unfollowed_find_program(arguments[0], true, path)) return;
  enum gap_reason reason = unfollowed_obstacle(path);
  if (reason) unfollowed_note_program(control, reason, path, arguments);
}

void unfollowed_note_library(struct control *control, const char *name, const char *opener) {
  bool is_searched_for = !strchr(name, '/') || strchr(name, '$');
  const char *file = is_searched_for ? opener : name;
  char path[PATH_MAX];
  if (strlen(file) >= sizeof path) return;
  memcpy(path, file, strlen(file) + 1);
  bool exists = make_absolute(path);
  if (is_searched_for)
    control_add_file_gap(control, GAP_PRIVATE_BINDING, name, path);
  else if (exists)
    control_add_file_gap(control, GAP_PRIVATE_BINDING, path, "");
}
