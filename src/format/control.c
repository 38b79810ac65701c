#include "format/spool.h"

#include "base/clock.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void control_add_gap(struct control *control, enum gap_reason reason, const char *what, int code) {
  size_t room = sizeof control->gaps[0].what - 1, length = strlen(what);
  if (length > room) what += length - room; // the end of a path says the most
  uint32_t count = atomic_load(&control->gap_count);
  for (uint32_t i = 0; i < count && i < CONTROL_GAP_LIMIT; i++)
    if (atomic_load(&control->gaps[i].reason) == reason && !strcmp(control->gaps[i].what, what)) return;
  uint32_t index = atomic_fetch_add(&control->gap_count, 1);
  if (index >= CONTROL_GAP_LIMIT) return;
  struct control_gap *gap = &control->gaps[index];
  memcpy(gap->what, what, strlen(what) + 1);
  gap->code = code;
  atomic_store(&gap->reason, reason);
}

void control_read_boot_id(char boot_id[40]) {
  memset(boot_id, 0, 40);
  int file = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  if (read(file, boot_id, 36) < 0) boot_id[0] = '\0';
  close(file);
}

static bool is_static_executable(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  Elf64_Ehdr header;
  bool is_static = pread(file, &header, sizeof header, 0) == sizeof header &&
                   !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64;
  for (size_t i = 0; is_static && i < header.e_phnum; i++) {
    Elf64_Phdr segment;
    off_t at = (off_t)(header.e_phoff + i * sizeof segment);
    is_static = pread(file, &segment, sizeof segment, at) == sizeof segment && segment.p_type != PT_INTERP;
  }
  close(file);
  return is_static && !strstr(path, "/ld-linux"); // the loader has no interpreter, yet it honours a preload
}

// False if there is no such program.
static bool note_escape_of_file(struct control *control, const char *path, enum gap_reason known) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK)) return false;
  if (known)
    control_add_gap(control, known, path, 0);
  else if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
           ((status.st_mode & S_ISGID) && status.st_gid != getgid()))
    control_add_gap(control, GAP_PRIVILEGED_PROGRAM, path, 0);
  else if (is_static_executable(path))
    control_add_gap(control, GAP_STATIC_PROGRAM, path, 0);
  return true;
}

bool control_note_escape(struct control *control, const char *program, bool search_path,
                         enum gap_reason known) {
  if (!search_path || strchr(program, '/')) return note_escape_of_file(control, program, known);
  size_t name_size = strlen(program) + 1;
  const char *folder = getenv("PATH");
  for (folder = folder ? folder : "/bin:/usr/bin";; folder++) { // as execvp does
    size_t length = strcspn(folder, ":");
    if (length + 1 + name_size <= PATH_MAX) {
      char path[length + 1 + name_size];
      memcpy(path, folder, length);
      path[length] = '/';
      memcpy(path + length + 1, program, name_size);
      if (note_escape_of_file(control, length ? path : program, known)) return true;
    }
    folder += length;
    if (!*folder) return false;
  }
}

void control_expect(struct control *control, uint32_t pid) {
  control->arrivals[pid % ARRIVAL_SLOTS] = (uint64_t)pid << 32 | (uint32_t)clock_seconds();
}

void control_stop_expecting(struct control *control, uint32_t pid) {
  _Atomic uint64_t *slot = &control->arrivals[pid % ARRIVAL_SLOTS];
  uint64_t arrival = *slot;
  if (arrival >> 32 == pid) atomic_compare_exchange_strong(slot, &arrival, 0);
}

bool control_expects_any(struct control *control) {
  enum { LONGEST_START_SECONDS = 60 }; // after that, the number may be another process's
  for (size_t i = 0; i < ARRIVAL_SLOTS; i++) {
    uint64_t arrival = control->arrivals[i];
    if (!arrival || (uint32_t)clock_seconds() - (uint32_t)arrival > LONGEST_START_SECONDS) continue;
    char path[32], first;
    snprintf(path, sizeof path, "/proc/%u/exe", (uint32_t)(arrival >> 32)); // a zombie has none
    if (readlink(path, &first, 1) > 0) return true;
  }
  return false;
}
