#include "format/spool.h"

#include "base/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_ROOM = UINT16_MAX };

// Adds a text to the control file's, unless it is there already, and gives its offset or NO_ROOM. The first
// byte is never written, so offset 0 is the empty text.
static uint16_t store_text(struct control *control, const char *text) {
  if (!text || !*text) return 0;
  size_t bytes = strlen(text) + 1;
  size_t room = sizeof control->texts - 1;
  uint32_t used = atomic_load(&control->text_bytes);
  const char *earlier = memmem(control->texts + 1, used < room ? used : room, text, bytes);
  if (earlier) return (uint16_t)(earlier - control->texts);
  do {
    if (used + bytes > room) return NO_ROOM;
  } while (!atomic_compare_exchange_weak(&control->text_bytes, &used, used + (uint32_t)bytes));
  memcpy(control->texts + 1 + used, text, bytes);
  return (uint16_t)(1 + used);
}

// Any process may add a gap at any time. A count above the limit says that some were lost.
static void add_gap(struct control *control, enum gap_reason reason, const struct control_gap *details) {
  if (details->what == NO_ROOM || details->opener == NO_ROOM || details->library_path == NO_ROOM) {
    atomic_store(&control->gap_count, CONTROL_GAP_LIMIT + 1);
    return;
  }
  uint32_t count = atomic_load(&control->gap_count);
  for (uint32_t i = 0; i < count && i < CONTROL_GAP_LIMIT; i++)
    if (atomic_load(&control->gaps[i].reason) == reason && control->gaps[i].what == details->what) return;
  uint32_t index = atomic_fetch_add(&control->gap_count, 1);
  if (index >= CONTROL_GAP_LIMIT) return;
  struct control_gap *gap = &control->gaps[index];
  gap->code = details->code;
  gap->what = details->what;
  gap->is_file = details->is_file;
  gap->opener = details->opener;
  gap->library_path = details->library_path;
  atomic_store(&gap->reason, reason);
}

void control_add_gap(struct control *control, enum gap_reason reason, const char *what, int code) {
  size_t length = strlen(what);
  if (length > GAP_SUBJECT_BYTES) what += length - GAP_SUBJECT_BYTES; // the end of a path says the most
  add_gap(control, reason, &(struct control_gap){.code = code, .what = store_text(control, what)});
}

void control_add_file_gap(struct control *control, enum gap_reason reason, const char *file,
                          const char *opener) {
  add_gap(control, reason,
          &(struct control_gap){.what = store_text(control, file),
                                .is_file = true,
                                .opener = store_text(control, opener),
                                .library_path = store_text(control, getenv("LD_LIBRARY_PATH"))});
}

void control_set_log_path(struct control *control, const char *path) {
  control->log_path = store_text(control, path);
}

const char *control_log_path(const struct control *control) {
  if (!control->log_path || control->log_path >= sizeof control->texts) return NULL;
  return control->texts + control->log_path;
}

void control_read_boot_id(char boot_id[40]) {
  memset(boot_id, 0, 40);
  int file = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  if (read(file, boot_id, 36) < 0) boot_id[0] = '\0';
  close(file);
}

// An arrival has the process's number in its high half, and the time in seconds in its low half.
enum { ARRIVAL_PID_SHIFT = 32 };

void control_expect(struct control *control, uint32_t pid) {
  control->arrivals[pid % ARRIVAL_SLOTS] = (uint64_t)pid << ARRIVAL_PID_SHIFT | (uint32_t)clock_seconds();
}

void control_stop_expecting(struct control *control, uint32_t pid) {
  _Atomic uint64_t *slot = &control->arrivals[pid % ARRIVAL_SLOTS];
  uint64_t arrival = *slot;
  if (arrival >> ARRIVAL_PID_SHIFT == pid) atomic_compare_exchange_strong(slot, &arrival, 0);
}

bool control_expects_any(struct control *control) {
  enum { LONGEST_START_SECONDS = 60 }; // after that, the number may be another process's
  for (size_t i = 0; i < ARRIVAL_SLOTS; i++) {
    uint64_t arrival = control->arrivals[i];
    if (!arrival || (uint32_t)clock_seconds() - (uint32_t)arrival > LONGEST_START_SECONDS) continue;
    char path[32];
    char first;
    snprintf(path, sizeof path, "/proc/%u/exe",
             (uint32_t)(arrival >> ARRIVAL_PID_SHIFT)); // a zombie has none
    if (readlink(path, &first, 1) > 0) return true;
  }
  return false;
}
