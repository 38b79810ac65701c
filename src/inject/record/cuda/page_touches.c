#include "inject/record/cuda/page_touches.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALL_PAGE_BYTES = 4096, TEXT_BYTES = 4096, ENTRIES_AT_ONCE = 512 };
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)

// Files are read by plain system calls, which are no cancellation points: the caller may hold a lock.
static int open_file(const char *path) {
  return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}
static long read_file(int file, void *buffer, size_t bytes, uint64_t offset) {
  return syscall(SYS_pread64, file, buffer, bytes, offset);
}
static void close_file(int file) { syscall(SYS_close, file); }

// With huge pages, a touch of a neighbour would map the range too.
static bool has_small_pages(void) {
  if (sysconf(_SC_PAGESIZE) != SMALL_PAGE_BYTES) return false;
  int file = open_file("/sys/kernel/mm/transparent_hugepage/shmem_enabled");
  if (file < 0) return errno == ENOENT;
  char setting[128] = "";
  read_file(file, setting, sizeof setting - 1, 0);
  close_file(file);
  return strstr(setting, "[never]") || strstr(setting, "[deny]");
}

// A line of /proc/self/maps reads "START-END rw-s OFFSET DEVICE INODE PATH".
static bool is_shared_mapping_of(const char *line, uint64_t start, uint64_t bytes) {
  char *rest;
  uint64_t first = strtoull(line, &rest, 16);
  if (*rest != '-' || first > start || strtoull(rest + 1, &rest, 16) < start + bytes) return false;
  const char *path = strchr(rest, '/');
  return !strncmp(rest, " rw-s ", strlen(" rw-s ")) && path && !strcmp(path, "/dev/zero (deleted)");
}

static bool is_shared_anonymous(uint64_t start, uint64_t bytes) {
  int file = open_file("/proc/self/maps");
  if (file < 0) return false;
  char text[TEXT_BYTES];
  char line[256];
  size_t length = 0;
  bool is_found = false;
  uint64_t offset = 0;
  for (long got; !is_found && (got = read_file(file, text, sizeof text, offset)) > 0;
       offset += (uint64_t)got) {
    for (long i = 0; i < got && !is_found; i++) {
      if (text[i] != '\n') {
        if (length < sizeof line - 1) line[length++] = text[i];
        continue;
      }
      line[length] = '\0';
      length = 0;
      is_found = is_shared_mapping_of(line, start, bytes);
    }
  }
  close_file(file);
  return is_found;
}

bool page_touches_can_be_seen(uint64_t start, uint64_t bytes) {
  int saved = errno;
  bool can = has_small_pages() && is_shared_anonymous(start, bytes);
  errno = saved;
  return can;
}

bool page_touches_clear(uint64_t start, uint64_t bytes) {
  int saved = errno;
  bool is_cleared = !madvise((void *)start, bytes, MADV_DONTNEED);
  errno = saved;
  // Some sandboxes show every page as present.
  return is_cleared && !page_touches_find(start, PAGE_TOUCH_BYTES);
}

bool page_touches_find(uint64_t start, uint64_t bytes) {
  int saved = errno;
  int file = open_file("/proc/self/pagemap");
  uint64_t entries[ENTRIES_AT_ONCE];
  uint64_t flags = 0;
  uint64_t end = (start + bytes) / SMALL_PAGE_BYTES;
  for (uint64_t page = start / SMALL_PAGE_BYTES; file >= 0 && page < end; page += ENTRIES_AT_ONCE) {
    size_t count = MIN(end - page, (uint64_t)ENTRIES_AT_ONCE);
    long got = read_file(file, entries, count * sizeof *entries, page * sizeof *entries);
    for (long i = 0; i < got / (long)sizeof *entries; i++) flags |= entries[i];
  }
  if (file >= 0) close_file(file);
  errno = saved;
  return flags & PAGE_IS_PRESENT;
}
