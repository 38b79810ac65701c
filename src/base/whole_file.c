#include "base/whole_file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; // as for Linux itself

// Whether the path stands for an open descriptor. The file behind it is one that the user redirected to.
static bool names_descriptor(const char *absolute) {
  return !fnmatch("/proc/*/fd/*", absolute, 0) || !fnmatch("/dev/fd/*", absolute, 0);
}

// The path with its folder made absolute and free of links. Its last part need not exist. NULL on failure.
static char *with_real_folder(const char *path) {
  char *folder = text_folder(path);
  char *real = realpath(folder, NULL);
  free(folder);
  if (!real) return NULL;
  bool is_root = !strcmp(real, "/");
  char *result = text_format("%s/%s", is_root ? "" : real, text_file_name(path));
  free(real);
  return result;
}

char *whole_file_target(const char *path) {
  char *target = with_real_folder(path);
  for (int links = 0; target && links < MOST_LINKS; links++) {
    char link[PATH_MAX] = "";
    if (names_descriptor(target) || readlink(target, link, sizeof link - 1) < 0) return target;
    char *folder = text_folder(target);
    char *next = text_path_in(folder, link);
    free(target);
    target = with_real_folder(next);
    free(next);
    free(folder);
  }
  if (target) errno = ELOOP;
  free(target);
  return NULL;
}

bool whole_file_is_stream(const char *path) {
  struct stat status;
  if (!strcmp(path, "-")) return true;
  // Everything that a step of a GitHub workflow runs adds to this one file.
  const char *step_summary = getenv("GITHUB_STEP_SUMMARY");
  if (step_summary && *step_summary && !strcmp(path, step_summary)) return true;
  if (stat(path, &status) || S_ISDIR(status.st_mode)) return false;
  char *target = whole_file_target(path);
  bool is_stream = !S_ISREG(status.st_mode) || (target && names_descriptor(target));
  free(target);
  return is_stream;
}

// Creates a file beside `target`. `*name` is released with free(), also on failure.
static int create_draft(const char *target, char **name) {
  char *folder = text_folder(target);
  *name = text_format("%s/.gputally-XXXXXX", folder);
  free(folder);
  return mkostemp(*name, O_CLOEXEC);
}

// Opens the file in which the content is gathered. A trace can be larger than memory, so that is on the
// target's disk if possible.
static int open_nameless(const char *path) {
  char *target = whole_file_is_stream(path) ? NULL : whole_file_target(path);
  int file = -1;
  if (target) {
    char *name;
    file = create_draft(target, &name);
    if (file >= 0) unlink(name);
    free(name);
    free(target);
  }
  if (file < 0) file = memfd_create("gputally-output", MFD_CLOEXEC);
  return file;
}

struct whole_file whole_file_begin(const char *path) {
  int nameless = open_nameless(path);
  FILE *out = nameless < 0 ? NULL : fdopen(nameless, "w+");
  return (struct whole_file){.path = path, .out = out, .cause = errno};
}

// The functions below return 0 or an errno. This one closes `to`, which is -1 if it could not be opened.
static int copy_and_close(FILE *content, int to) {
  if (to < 0) return errno;
  FILE *out = fdopen(to, "w");
  if (!out) return errno;
  char piece[1 << 16];
  rewind(content);
  int cause = 0;
  while (!cause) {
    size_t bytes = fread(piece, 1, sizeof piece, content);
    if (!bytes) break;
    if (fwrite(piece, 1, bytes, out) < bytes) cause = errno;
  }
  if (ferror(content)) cause = EIO;
  if (fclose(out) && !cause) cause = errno;
  return cause;
}

static int add_to_stream(const struct whole_file *file) {
  if (strcmp(file->path, "-") != 0)
    return copy_and_close(file->out,
                          open(file->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, DEFFILEMODE));
  if (fflush(stdout)) return errno;
  return copy_and_close(file->out, dup(STDOUT_FILENO));
}

// A file that is replaced keeps its permissions, and a new one gets those that `open` would give it.
static mode_t mode_for(const struct whole_file *file, const char *target) {
  struct stat status;
  if (!stat(target, &status)) return status.st_mode & ACCESSPERMS;
  if (file->mode) return file->mode;
  mode_t mask = umask(0); // the only way to read it is to set it
  umask(mask);
  return DEFFILEMODE & ~mask;
}

static int replace_by_renaming(const struct whole_file *file, const char *target) {
  char *name;
  int draft = create_draft(target, &name);
  if (draft >= 0) fchmod(draft, mode_for(file, target)); // some filesystems have no permissions
  int cause = copy_and_close(file->out, draft);
  if (!cause && rename(name, target)) cause = errno;
  if (cause && draft >= 0) unlink(name);
  free(name);
  return cause;
}

// For a file that is mounted into a container, or whose folder is not ours to write. A failure empties it.
static int replace_in_place(const struct whole_file *file, const char *target) {
  int to = open(target, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
  int cause = copy_and_close(file->out, to);
  if (cause && to >= 0 && truncate(target, 0)) return errno;
  return cause;
}

// Replaces the target. Signals are blocked meanwhile, so that none leaves a draft behind.
static int replace(const struct whole_file *file) {
  char *target = whole_file_target(file->path);
  if (!target) return errno;
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  int cause = replace_by_renaming(file, target);
  if (cause == EBUSY || cause == EACCES || cause == EPERM || cause == EROFS)
    cause = replace_in_place(file, target);
  sigprocmask(SIG_SETMASK, &before, NULL);
  free(target);
  return cause;
}

static int put_in_place(const struct whole_file *file) {
  if (!file->out) return file->cause;
  if (fflush(file->out)) return errno;
  // The errno of an earlier failure is gone, but a further write is likely to meet the same.
  if (ferror(file->out)) {
    if (write(fileno(file->out), "", 1) < 0) return errno;
    return EIO;
  }
  if (whole_file_is_stream(file->path)) return add_to_stream(file);
  return replace(file);
}

bool whole_file_commit(struct whole_file *file, struct error *error) {
  int cause = put_in_place(file);
  whole_file_abandon(file);
  if (!cause) return true;
  const char *name = strcmp(file->path, "-") ? file->path : "standard output";
  return error_set(error, "cannot write %s: %s", name, strerror(cause));
}

void whole_file_abandon(struct whole_file *file) {
  if (file->out) fclose(file->out);
  file->out = NULL;
}
