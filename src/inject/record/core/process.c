#include "inject/record/core/process.h"

#include "base/invariant.h"
#include "base/log.h"
#include "format/private_folder.h"
#include "inject/record/core/call.h"
#include "inject/record/core/rank_marker.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/cuda/pinned.h"
#include "inject/record/cuda/streams.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/loader_state.h"
#include "inject/record/loader/modules.h"
#include "inject/record/loader/objects.h"
#include "inject/record/loader/relocations.h"
#include "inject/record/offload/frame_watch.h"
#include "inject/record/offload/samples.h"
#include "inject/record/python/frames.h"
#include "inject/record/singletons/singletons.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic(struct control *) control;
static char run_folder[PATH_MAX];
static bool is_forked;
static char log_file[PATH_MAX]; // a copy, since the program can write over the control file
static _Atomic bool has_stopped_checking;
static char first_failure[GAP_SUBJECT_BYTES];
static _Atomic(void *) real__exit, real_quick_exit;

static void before_fork(void) { objects_before_fork(); }
static void in_parent(void) { objects_after_fork(false); }
static void in_child(void) {
  is_forked = true;
  samples_stop();
  loader_state_mend();
  objects_after_fork(true);
  spool_forget_after_fork();
  streams_after_fork();
  pinned_after_fork();
  LOG("forked from process %d", getppid());
}

static void note_exit(int status, const uint64_t *slot) {
  singletons_search(false);
  spool_set_ending(call_in_progress(slot) ? ENDING_EXIT_IN_CALL : ENDING_EXIT, status);
  rank_marker_note_exit();
}

static void before_destructors(void) {
  pinned_finish();
  singletons_search(!is_forked);
}

void process_note_runtime_started(void) {
  static atomic_flag is_noted = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&is_noted)) atexit(before_destructors);
}

// This is registered before the C library's own handler for destructors, so it runs after them. Calls that
// come later still are recorded too.
static void at_exit(int status, void *unused) {
  (void)unused;
  frame_watch_exit(RETURN_SLOT);
  samples_finish();
  // A forked child leaves the loader alone, since a thread that it did not inherit may hold the loader's
  // lock.
  if (!is_forked) {
    modules_log_new();
    modules_note_foreign_runtimes();
  }
  singletons_search(!is_forked);
  note_exit(status, RETURN_SLOT);
}

EXPORTED void _exit(int status) { // NOLINT(bugprone-reserved-identifier)
  note_exit(status, RETURN_SLOT);
  REAL(_exit)(status);
  __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); } // NOLINT(bugprone-reserved-identifier)

EXPORTED void quick_exit(int status) {
  note_exit(status, RETURN_SLOT);
  REAL(quick_exit)(status);
  __builtin_unreachable();
}

// The control file, opened; or -1. A process may start after its run has ended, when anyone could have taken
// the folder's name, so the folder must be this user's own.
static int open_control(void) {
  int folder = private_folder_open(run_folder);
  if (folder < 0) return -1;
  int file = openat(folder, CONTROL_FILE_NAME, O_RDWR | O_CLOEXEC);
  close(folder);
  return file;
}

// A launcher may pass the run's variables on to other machines, which can share the folder but not its pages.
static bool is_on_another_machine(const struct control *mapped) {
  char boot_id[sizeof mapped->boot_id];
  control_read_boot_id(boot_id);
  return boot_id[0] && mapped->boot_id[0] && strncmp(boot_id, mapped->boot_id, sizeof boot_id) != 0;
}

static struct control *map_control(void) {
  int file = open_control();
  if (file < 0) return NULL;
  flock(file,
        LOCK_SH | LOCK_NB); // the mapping keeps the lock, which tells the command that this process lives
  struct control *mapped = MAP_FAILED;
  if (lseek(file, 0, SEEK_END) == sizeof *mapped)
    mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED || mapped->version != FORMAT_VERSION || is_on_another_machine(mapped)) return NULL;
  return mapped;
}

static void start_log(const struct control *mapped) {
  const char *path = control_log_path(mapped);
  if (!path) return;
  memcpy(log_file, path, strnlen(path, sizeof log_file - 1));
  log_path = log_file;
  LOG("the recorder is loaded; the parent is process %d", getppid());
}

static void join_run(void) {
  int saved = errno;
  loader_state_find();
  pthread_atfork(before_fork, in_parent, in_child); // calls are bound even where they are not recorded
  const char *folder = getenv(RUN_FOLDER_VARIABLE);
  if (folder && strlen(folder) < sizeof run_folder) {
    memcpy(run_folder, folder, strlen(folder) + 1);
    struct control *mapped = map_control();
    if (mapped) {
      control_stop_expecting(mapped, (uint32_t)getpid());
      on_exit(at_exit, NULL);
      start_log(mapped);
      if (has_stopped_checking) control_add_gap(mapped, GAP_INTERNAL_ERROR, first_failure, 0);
    }
    control = mapped;
  }
  errno = saved;
}

// Other libraries' constructors run before ours and may use the GPU, so whichever comes first joins.
struct control *process_control(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!atomic_load_explicit(&control, memory_order_acquire)) pthread_once(&once, join_run);
  return control;
}

const char *process_run_folder(void) { return run_folder; }

void process_read_command(char *command, size_t size) {
  int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  ssize_t length = read(file, command, size - 1);
  close(file);
  for (ssize_t i = 0; i < length; i++)
    if (!command[i]) command[i] = *COMMAND_WORD_END;
}

void process_note_gap(enum gap_reason reason, const char *what, int code) {
  if (process_control()) control_add_gap(control, reason, what, code);
}

// This may run before or during join_run, so it must not call process_control. join_run then notes the gap.
void process_stop_checking(const char *failure) {
  LOG("internal error, so checking stops: %s", failure);
  if (atomic_exchange(&has_stopped_checking, true)) return;
  memcpy(first_failure, failure, strnlen(failure, sizeof first_failure - 1));
  if (control) control_add_gap(control, GAP_INTERNAL_ERROR, first_failure, 0);
  spool_stop(ENOTRECOVERABLE);
}

bool process_has_stopped_checking(void) { return has_stopped_checking; }

void invariant_report(const char *failure) { process_stop_checking(failure); }

__attribute__((constructor)) static void start(void) {
  process_control();
  (void)REAL(_exit); // looking it up later, in a signal handler or after vfork, would not be safe
  relocations_start();
  if (!control) return;
  modules_log_new();
  modules_note_foreign_runtimes();
  python_look_for_interpreter();
}
