#include "cli/progress.h"

#include "base/clock.h"
#include "cli/files.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum { TICK_NANOSECONDS = 200 * 1000 * 1000, SECOND = 1000 * 1000 * 1000 };

static struct {
  bool is_on;
  pthread_t thread;
  sem_t stop;
  const struct reading_progress *reading;
  _Atomic(const char *) activity;
} progress;

// Waits for one tick, or until progress_end is called. Returns whether it was.
static bool await_stop(void) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += (until.tv_nsec + TICK_NANOSECONDS) / SECOND;
  until.tv_nsec = (until.tv_nsec + TICK_NANOSECONDS) % SECOND;
  return !sem_timedwait(&progress.stop, &until);
}

// The thread that rewrites the line on each tick.
static void *show(void *unused) {
  bool is_shown = false;
  double start = clock_seconds();
  while (!await_stop()) {
    double seconds = clock_seconds() - start;
    const char *activity = progress.activity;
    if (seconds < 1) continue;
    is_shown = true;
    if (activity)
      fprintf(stderr, "\r\033[Kgputally: %s (%.0f s)", activity, seconds);
    else if (progress.reading && progress.reading->total)
      fprintf(stderr, "\r\033[Kgputally: reading recordings: %.0f%%",
              100 * (double)progress.reading->done / (double)progress.reading->total);
  }
  if (is_shown) fputs("\r\033[K", stderr);
  return unused;
}

void progress_begin(const struct reading_progress *reading) {
  if (progress.is_on || !files_is_capable_terminal(STDERR_FILENO)) return;
  progress.reading = reading;
  progress.activity = NULL;
  progress.is_on = !sem_init(&progress.stop, 0, 0) && !pthread_create(&progress.thread, NULL, show, NULL);
}

void progress_say(const char *activity) {
  progress_begin(NULL);
  progress.activity = activity;
}

void progress_end(void) {
  if (!progress.is_on) return;
  sem_post(&progress.stop);
  pthread_join(progress.thread, NULL);
  sem_destroy(&progress.stop);
  progress.is_on = false;
}
