#include "inject/kernels/host/cache.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/private_folder.h"
#include "inject/kernels/host/recorder.h"
#include "inject/kernels/host/recovery.h"

#define XXH_INLINE_ALL
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

// A file of the cache is its content and then that content's digest, which shows damage.
enum { DIGEST_LENGTH = sizeof(struct digest) - 1 };

struct digest digest_of(struct slice content, const struct digest *earlier) {
  uint64_t seed = earlier ? XXH3_64bits(earlier->text, sizeof earlier->text) : 0;
  XXH128_hash_t hash = XXH3_128bits_withSeed(content.text, content.length, seed);
  struct digest digest;
  snprintf(digest.text, sizeof digest.text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digest;
}

struct digest digest_of_text(const char *text, const struct digest *earlier) {
  return digest_of((struct slice){text, strlen(text)}, earlier);
}

// Opening anything but a regular file, such as a pipe, could block or have an effect.
static int open_regular_file(int folder, const char *path, int flags, size_t *size) {
  struct stat status;
  if (fstatat(folder, path, &status, 0) || !S_ISREG(status.st_mode)) return -1;
  *size = (size_t)status.st_size;
  return openat(folder, path, O_RDONLY | O_CLOEXEC | flags);
}

struct digest digest_of_file(const char *path) {
  size_t size;
  int descriptor = open_regular_file(AT_FDCWD, path, 0, &size);
  if (descriptor < 0) return digest_of_text("", NULL);
  void *content = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (content == MAP_FAILED) return digest_of_text("", NULL);
  struct digest digest = digest_of((struct slice){content, size}, NULL);
  munmap(content, size);
  return digest;
}

static char *read_file_in(int folder, const char *path, int flags, size_t *length) {
  size_t size;
  int descriptor = open_regular_file(folder, path, flags, &size);
  if (descriptor < 0) return NULL;
  FILE *file = fdopen(descriptor, "rb");
  if (!file) memory_exhausted();
  char *content = memory_zeroed(size + 1);
  *length = fread(content, 1, size, file);
  fclose(file);
  return content;
}

char *read_whole_file(const char *path, size_t *length) { return read_file_in(AT_FDCWD, path, 0, length); }

// The command has checked the folder, but it may have been replaced since.
static int open_cache(void) { return private_folder_open(recorder->control()->kernel_cache); }

static struct phrase file_name_of(const struct digest *name, const char *ending) {
  struct phrase file_name;
  snprintf(file_name.text, sizeof file_name.text, "%s.%s", name->text, ending);
  return file_name;
}

static bool is_whole(const char *file, size_t file_length, const struct digest *name) {
  if (file_length <= DIGEST_LENGTH) return false;
  struct slice content = {file, file_length - DIGEST_LENGTH};
  return !strcmp(file + content.length, digest_of(content, name).text);
}

char *cache_read(const struct digest *name, const char *ending, size_t *length) {
  *length = 0;
  int folder = open_cache();
  if (folder < 0) return NULL;
  struct phrase file_name = file_name_of(name, ending);
  size_t file_length = 0;
  char *file = read_file_in(folder, file_name.text, O_NOFOLLOW, &file_length);
  if (file && !is_whole(file, file_length, name)) {
    recorder->log("kernel checker: %s in the cache is damaged", file_name.text);
    free(file);
    file = NULL;
  }
  if (file) {
    utimensat(folder, file_name.text, NULL, 0); // the command removes what has not been used for long
    *length = file_length - DIGEST_LENGTH;
    file[*length] = '\0';
  }
  close(folder);
  return file;
}

// Writing past that limit would end the program with SIGXFSZ.
static bool exceeds_file_limit(size_t bytes) {
  struct rlimit limit;
  return !getrlimit(RLIMIT_FSIZE, &limit) && bytes > limit.rlim_cur;
}

// It closes the descriptor.
static bool write_file(int descriptor, struct slice content, struct digest digest) {
  FILE *file = fdopen(descriptor, "w");
  if (!file) {
    close(descriptor);
    return false;
  }
  bool is_written = fwrite(content.text, 1, content.length, file) == content.length;
  if (fputs(digest.text, file) < 0) is_written = false;
  if (fclose(file)) is_written = false;
  return is_written;
}

// The file is written under another name first, so that no reader sees a part of it.
void cache_write(const struct digest *name, const char *ending, struct slice content) {
  if (exceeds_file_limit(content.length + sizeof name->text)) return;
  struct phrase file_name = file_name_of(name, ending);
  // Machines that share the folder may have the same thread ids, so the time is in the name too.
  char *draft = text_format("%s.%ld.%" PRIu64, file_name.text, syscall(SYS_gettid), clock_steady());
  int folder = open_cache();
  if (folder >= 0) {
    int descriptor = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0) {
      bool is_written = write_file(descriptor, content, digest_of(content, name));
      if (!is_written || renameat(folder, draft, folder, file_name.text)) unlinkat(folder, draft, 0);
    }
    close(folder);
  }
  free(draft);
}

static struct phrase lock_name_of(const struct digest *name) { return file_name_of(name, "lock"); }

// A lock of this kind ends with its process, is not inherited, and works over NFS. Its holder may be stopped
// in a debugger, so the wait has a limit.
static bool lock_within(int descriptor, unsigned long seconds) {
  enum { PAUSE_NANOSECONDS = 20 * 1000 * 1000 };
  double deadline = clock_seconds() + (double)seconds;
  while (fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK})) {
    if ((errno != EAGAIN && errno != EACCES) || clock_seconds() > deadline) return false;
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
  }
  return true;
}

// A claim lasts long, so it keeps clear of the low numbers that the program's own descriptors would get.
static int moved_out_of_the_way(int descriptor) {
  enum { HIGH_DESCRIPTOR = 900 };
  int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
  if (moved < 0) return descriptor; // the process may have no number that high
  close(descriptor);
  return moved;
}

int cache_claim(const struct digest *name, unsigned long patience) {
  int folder = open_cache();
  if (folder < 0) return -1;
  int claim = openat(folder, lock_name_of(name).text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  close(folder);
  if (claim < 0) return -1;
  claim = moved_out_of_the_way(claim);
  if (!lock_within(claim, patience)) {
    close(claim);
    return -1;
  }
  recovery_attempt()->cache_claim = claim;
  return claim;
}

// One who comes after this makes a new file, and so does not wait. By then the result is in the cache.
void cache_release(const struct digest *name, int claim) {
  if (claim < 0) return;
  int folder = open_cache();
  if (folder >= 0) {
    unlinkat(folder, lock_name_of(name).text, 0);
    close(folder);
  }
  recovery_attempt()->cache_claim = -1;
  close(claim);
}
