#include "analyse/collect/run_folder.h"

#include "base/memory.h"
#include "base/text.h"
#include "format/archive.h"
#include "format/private_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void run_folder_make_all(const char *path) {
  char *partial = text_format("%s", path);
  for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(partial, 0777);
    *slash = '/';
  }
  free(partial);
  mkdir(path, 0777);
}

static struct control *create_control(const char *folder, uint32_t options) {
  char *path = text_format("%s/" CONTROL_FILE_NAME, folder);
  int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  free(path);
  if (file < 0) return NULL;
  struct control *control = MAP_FAILED;
  errno = posix_fallocate(file, 0, sizeof *control);
  if (!errno) control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  int cause = errno;
  close(file);
  errno = cause;
  if (control == MAP_FAILED) return NULL;
  control->version = FORMAT_VERSION;
  control->options = options;
  control_read_boot_id(control->boot_id);
  return control;
}

bool run_folder_create(struct run_folder *folder, const char *output, uint32_t options, struct error *error) {
  const char *temporary = getenv("TMPDIR"), *parent = output                    ? output
                                                      : temporary && *temporary ? temporary
                                                                                : "/tmp";
  if (output) run_folder_make_all(output);
  char *absolute = realpath(parent, NULL); // the program may change folder
  *folder =
      (struct run_folder){.path = absolute ? text_format("%s/" RUN_FOLDER_PREFIX "XXXXXX", absolute) : NULL};
  bool made = folder->path && mkdtemp(folder->path);
  if (made) folder->control = create_control(folder->path, options);
  if (!folder->control)
    error_set(error, "cannot record in %s: %s%s", parent, strerror(errno),
              output ? "" : "; set TMPDIR to another folder");
  if (output && folder->control) folder->output = text_format("%s", absolute);
  free(absolute);
  if (folder->control) return true;
  if (made)
    run_folder_remove(folder);
  else
    free(folder->path);
  return false;
}

DIR *run_folder_list(const char *path) {
  int folder = private_folder_open(path);
  DIR *listing = folder < 0 ? NULL : fdopendir(folder);
  if (folder >= 0 && !listing) memory_exhausted();
  return listing;
}

void run_folder_remove(struct run_folder *folder) {
  DIR *listing = run_folder_list(folder->path);
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    unlinkat(dirfd(listing), entry->d_name, 0);
  if (listing) closedir(listing);
  rmdir(folder->path);
  if (folder->control) munmap(folder->control, sizeof *folder->control);
  free(folder->path);
  free(folder->output);
}

bool run_folder_is_in_use(const struct run_folder *folder) {
  char *path = text_format("%s/" CONTROL_FILE_NAME, folder->path);
  int file = open(path, O_RDWR | O_CLOEXEC);
  bool in_use = file >= 0 && flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
  if (file >= 0) close(file);
  free(path);
  return in_use;
}

char *run_folder_spool_path(const char *live, unsigned number) {
  return text_format("%s/%u" SPOOL_SUFFIX, live, number);
}

char *run_folder_archive_path(const char *live, unsigned number) {
  const char *name = text_file_name(live);
  return text_format("%.*s%s-%u" ARCHIVE_SUFFIX, (int)(name - live), live, name + strlen(RUN_FOLDER_PREFIX),
                     number);
}

bool run_folder_spool_number(const char *name, unsigned *number) {
  char *end;
  *number = (unsigned)strtoul(name, &end, 10);
  return end > name && !strcmp(end, SPOOL_SUFFIX);
}
