#include "inject/watch/watch.h"

#include "inject/watch/launches.h"
#include "inject/watch/loans.h"
#include "inject/watch/mappings.h"
#include "inject/watch/permits.h"
#include "inject/watch/shadow.h"
#include "inject/watch/strays.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#pragma weak gputally_join_watcher

_Thread_local struct watched_thread this_thread = {.read_mask = CELL_PAIR(HOST_READ_MASK)};
const struct recorder_calls *recorder;

static _Atomic bool is_on;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int saved_errno;

void watch_set_side(bool is_device) {
  this_thread.is_device = is_device;
  this_thread.read_mask = is_device ? CELL_PAIR(DEVICE_READ_MASK) : CELL_PAIR(HOST_READ_MASK);
  permits_revoke_own();
}

bool watch_is_on(void) { return atomic_load_explicit(&is_on, memory_order_relaxed); }

void watch_stop(const char *why) {
  if (!atomic_exchange(&is_on, false)) return;
  int saved = errno;
  recorder->note_gap(why);
  permits_revoke_all();
  shadow_discard();
  errno = saved;
}

void watch_lock(void) {
  pthread_mutex_lock(&lock);
  saved_errno = errno;
  permits_suspend();
}

void watch_unlock(void) {
  permits_resume();
  errno = saved_errno;
  pthread_mutex_unlock(&lock);
}

void *watch_reserve(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages != MAP_FAILED) return pages;
  watch_stop("there was no memory to follow them with");
  return NULL;
}

// A child has none of its parent's device, and another thread may have held the lock.
static void stop_in_child(void) { is_on = false; }

static void join_recorder(void) {
  static const struct watcher_calls calls = {.apply = mappings_apply,
                                             .exempt = mappings_exempt,
                                             .exempt_mapping = mappings_exempt_whole,
                                             .begin_loan = loans_begin,
                                             .end_loans = loans_end,
                                             .note_device_memory = strays_note_device_memory,
                                             .forget = shadow_forget,
                                             .begin_launch = launches_begin,
                                             .end_launch = launches_end,
                                             .stop = watch_stop};
  permits_prepare();
  if (gputally_join_watcher) recorder = gputally_join_watcher(WATCH_INTERFACE_VERSION, &calls);
  if (!recorder) return;
  pthread_atfork(NULL, NULL, stop_in_child);
  is_on = true;
}

// Each instrumented file calls this before its own constructors, while its globals have their first values.
EXPORTED void __tsan_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int saved = errno;
  pthread_once(&once, join_recorder);
  if (watch_is_on()) recorder->declare_globals();
  errno = saved;
}
