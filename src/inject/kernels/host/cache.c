#include "inject/kernels/host/cache.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "format/private_folder.h"
#include "inject/kernels/host/driver.h"

#define XXH_INLINE_ALL
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

struct digest digest_of(struct slice content, const struct digest *earlier) {
  XXH128_hash_t hash = XXH3_128bits_withSeed(content.text, content.length,
                                             earlier ? XXH3_64bits(earlier->text, sizeof earlier->text) : 0);
  struct digest digest;
  snprintf(digest.text, sizeof digest.text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return digest;
}

struct digest digest_of_text(const char *text, const struct digest *earlier) {
  return digest_of((struct slice){text, strlen(text)}, earlier);
}

static char *read_file_in(int folder, const char *path, int flags, size_t *bytes) {
  struct stat status;
  bool is_regular = !fstatat(folder, path, &status, 0) && S_ISREG(status.st_mode);
  int descriptor = is_regular ? openat(folder, path, O_RDONLY | O_CLOEXEC | flags) : -1;
  if (descriptor < 0) return NULL;
  FILE *file = fdopen(descriptor, "rb");
  if (!file) memory_exhausted();
  char *content = memory_zeroed((size_t)status.st_size + 1);
  *bytes = fread(content, 1, (size_t)status.st_size, file);
  fclose(file);
  return content;
}

char *read_whole_file(const char *path, size_t *bytes) { return read_file_in(AT_FDCWD, path, 0, bytes); }

// The command has checked it, but it may have been replaced since.
static int open_cache(void) { return private_folder_open(recorder->control()->kernel_cache); }

// A file is its content, then the content's own digest.
char *cache_read_bytes(const struct digest *name, size_t *length) {
  int folder = open_cache();
  char *path = text_format("%s.ptx", name->text);
  size_t bytes = 0, tail = sizeof name->text - 1;
  char *text = folder < 0 ? NULL : read_file_in(folder, path, O_NOFOLLOW, &bytes);
  bool is_whole = text && bytes > tail &&
                  !strcmp(text + bytes - tail, digest_of((struct slice){text, bytes - tail}, name).text);
  if (is_whole) utimensat(folder, path, NULL, 0); // the command removes what has not been used for long
  if (folder >= 0) close(folder);
  free(path);
  *length = is_whole ? bytes - tail : 0;
  if (is_whole) text[*length] = '\0';
  if (!is_whole) free(text);
  return is_whole ? text : NULL;
}

void cache_write_bytes(const struct digest *name, struct slice content) {
  struct rlimit limit; // writing past it would end the program with SIGXFSZ
  if (!getrlimit(RLIMIT_FSIZE, &limit) && content.length + sizeof name->text > limit.rlim_cur) return;
  int folder = open_cache();
  if (folder < 0) return;
  // Machines that share the folder may have the same thread ids.
  char *path = text_format("%s.ptx", name->text),
       *draft = text_format("%s.%ld.%" PRIu64, path, syscall(SYS_gettid), clock_steady());
  int descriptor = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) {
    FILE *file = fdopen(descriptor, "w");
    if (!file) memory_exhausted();
    bool written = fwrite(content.text, 1, content.length, file) == content.length &&
                   fputs(digest_of(content, name).text, file) >= 0;
    if (fclose(file) || !written || renameat(folder, draft, folder, path)) unlinkat(folder, draft, 0);
  }
  close(folder);
  free(draft);
  free(path);
}

char *cache_read(const struct digest *name) { return cache_read_bytes(name, &(size_t){0}); }

void cache_write(const struct digest *name, const char *text) {
  cache_write_bytes(name, (struct slice){text, strlen(text)});
}
