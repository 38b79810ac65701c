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
  char *partial = text_copy(path);
  for (char *next = partial; *next; next++) {
    if (*next != '/' || next == partial) continue;
    *next = '\0';
    mkdir(partial, 0777);
    *next = '/';
  }
  free(partial);
  mkdir(path, 0777);
}

// NULL, with errno set, on failure. Its space is reserved now, so that writing to it cannot raise a signal
// later.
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

static const char *temporary_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder && *folder ? folder : "/tmp";
}

bool run_folder_create(struct run_folder *folder, const char *output, uint32_t options, struct error *error) {
  *folder = (struct run_folder){0};
  const char *parent = output ? output : temporary_folder();
  if (output) run_folder_make_all(output);
  char *absolute = realpath(parent, NULL); // the program may change folder
  if (absolute) folder->path = text_format("%s/" RUN_FOLDER_PREFIX "XXXXXX", absolute);
  bool is_made = folder->path && mkdtemp(folder->path);
  if (is_made) folder->control = create_control(folder->path, options);
  if (folder->control) {
    if (output) folder->output = text_copy(absolute);
    free(absolute);
    return true;
  }

  const char *advice = output ? "" : "; set TMPDIR to another folder";
  error_set(error, "cannot record in %s: %s%s", parent, strerror(errno), advice);
  free(absolute);
  if (is_made)
    run_folder_remove(folder);
  else
    free(folder->path);
  return false;
}

DIR *run_folder_list(const char *path) {
  int folder = private_folder_open(path);
  if (folder < 0) return NULL;
  DIR *listing = fdopendir(folder);
  if (!listing) memory_exhausted();
  return listing;
}

void run_folder_remove(struct run_folder *folder) {
  DIR *listing = run_folder_list(folder->path);
  if (listing) {
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
      unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
  }
  rmdir(folder->path);
  if (folder->control) munmap(folder->control, sizeof *folder->control);
  free(folder->path);
  free(folder->output);
}

// Each process of the run holds a shared lock on the control file.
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

// It lies beside the live folder, and is named after that: gputally-live-RUN/3.spool is kept as RUN-3.gtr.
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
