#include "inject/record/core/spool_file.h"

#include "inject/record/core/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// Maps a new part of the file. Its space is reserved first, since a store into a hole on a full disk would
// raise SIGBUS. Sets errno on failure.
static void *extend_and_map(int file, off_t offset, size_t bytes) {
  struct rlimit limit; // growing past it would raise SIGXFSZ
  if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)offset + bytes > limit.rlim_cur) {
    errno = EFBIG;
    return NULL;
  }
  int failure;
  do failure = posix_fallocate(file, offset, (off_t)bytes);
  while (failure == EINTR);
  errno = failure;
  if (failure) return NULL;
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
  if (pages == MAP_FAILED) return NULL;
  madvise(pages, bytes, MADV_DONTFORK);
  return pages;
}

// A mapping keeps its file's flock after the descriptor is closed, and so tells the reader that we live.
// Not every file system works that way, so try it.
static bool lock_outlives_descriptor(const char *path) {
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  bool held = flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
  close(file);
  return held;
}

// The file gets its final name only when its header is whole, since the command reads it as soon as it has
// that.
struct spool_header *spool_file_create(struct spool_file *spool) {
  struct control *control = process_control();
  unsigned number = atomic_fetch_add(&control->spool_names, 1);
  snprintf(spool->new_path, sizeof spool->new_path, "%s/%u.new", process_run_folder(), number);
  snprintf(spool->path, sizeof spool->path, "%s/%u" SPOOL_SUFFIX, process_run_folder(), number);
  int file = open(spool->new_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return NULL;
  fchmod(file, 0600); // whatever the program's umask
  struct spool_header *header = extend_and_map(file, 0, SPOOL_HEADER_BYTES);
  int cause = errno;
  flock(file, LOCK_SH | LOCK_NB);
  close(file);
  errno = cause;
  if (!header) return NULL;
  memcpy(header->magic, SPOOL_MAGIC, MAGIC_BYTES);
  header->version = FORMAT_VERSION;
  header->pid = (uint32_t)getpid();
  header->locked = lock_outlives_descriptor(spool->new_path);
  if (rename(spool->new_path, spool->path)) return NULL;
  atomic_fetch_add(&control->spools_ready, 1);
  return header;
}

char *spool_file_add_extent(const struct spool_file *spool, size_t number) {
  int file = open(spool->path, O_RDWR | O_CLOEXEC);
  if (file < 0) return NULL;
  char *pages = extend_and_map(file, (off_t)(SPOOL_HEADER_BYTES + number * SEGMENT_BYTES), SEGMENT_BYTES);
  int cause = errno;
  close(file);
  errno = cause;
  return pages;
}
