#include "inject/kernels/host/recovery.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "inject/kernels/host/driver.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OUT_OF_MEMORY "the kernel checker ran out of host memory"

// This is not a thread-local variable, because the loader allocates a library's on first use, and ends the
// process if that fails.
static pthread_key_t current_attempt;
static bool has_key;

static _Atomic bool has_stopped;

__attribute__((constructor)) static void create_key(void) {
  has_key = !pthread_key_create(&current_attempt, NULL);
}

static struct attempt *find_attempt(void) { return has_key ? pthread_getspecific(current_attempt) : NULL; }

struct attempt *recovery_attempt(void) {
  static struct attempt unread;
  struct attempt *attempt = find_attempt();
  return attempt ? attempt : &unread;
}

void recovery_note_result(uint32_t result) {
  struct attempt *attempt = recovery_attempt();
  attempt->has_result = true;
  attempt->result = result;
}

bool recovery_has_stopped(void) { return has_stopped; }

static void stop(const char *why) {
  if (!atomic_exchange(&has_stopped, true)) recorder->stop_checking(why);
}

void invariant_report(const char *failure) { stop(failure); }

void memory_exhausted(void) {
  stop(OUT_OF_MEMORY);
  struct attempt *attempt = find_attempt();
  if (!attempt) abort(); // it cannot happen: only stopped.c runs outside an attempt, and it allocates nothing
  longjmp(attempt->way_out, 1);
}

static void put_back(struct attempt *attempt) {
  if (attempt->cache_claim >= 0) close(attempt->cache_claim);
  for (unsigned left = attempt->pushed_contexts; left; left--) driver_pop_context();
  if (attempt->has_relaxed_capture) driver_restore_capture(attempt->capture_mode);
  for (size_t i = 0; i < MOST_HELD_MUTEXES; i++)
    if (attempt->held[i]) mutex_give(attempt->held[i]);
}

static bool run_to_the_end(struct attempt *attempt, void (*work)(void *data), void *data) {
  if (setjmp(attempt->way_out)) return false;
  work(data);
  return true;
}

bool recovery_try(struct attempt *attempt, void (*work)(void *data), void *data) {
  memset(attempt, 0, offsetof(struct attempt, way_out));
  attempt->cache_claim = -1;
  if (has_stopped) return false;
  // The driver may run a callback of the program's, which calls the driver again.
  struct attempt *outer = find_attempt();
  if (!has_key || pthread_setspecific(current_attempt, attempt)) {
    stop(OUT_OF_MEMORY);
    return false;
  }
  bool has_finished = run_to_the_end(attempt, work, data);
  if (!has_finished) put_back(attempt);
  pthread_setspecific(current_attempt, outer);
  return has_finished;
}

static void replace_held(pthread_mutex_t *old, pthread_mutex_t *new) {
  struct attempt *attempt = find_attempt();
  if (!attempt) return;
  size_t i = 0;
  while (i < MOST_HELD_MUTEXES && attempt->held[i] != old) i++;
  ASSERT_OR_RETURN(i < MOST_HELD_MUTEXES);
  attempt->held[i] = new;
}

void recovery_abandon_if_stopped(void) {
  if (!has_stopped) return;
  struct attempt *attempt = find_attempt();
  if (attempt) longjmp(attempt->way_out, 1);
}

void mutex_take_even_if_stopped(pthread_mutex_t *mutex) {
  pthread_mutex_lock(mutex);
  replace_held(NULL, mutex);
}

void mutex_take(pthread_mutex_t *mutex) {
  mutex_take_even_if_stopped(mutex);
  recovery_abandon_if_stopped();
}

bool mutex_take_within(pthread_mutex_t *mutex, unsigned seconds) {
  struct timespec deadline = {.tv_sec = time(NULL) + seconds};
  if (pthread_mutex_timedlock(mutex, &deadline)) return false;
  replace_held(NULL, mutex);
  recovery_abandon_if_stopped();
  return true;
}

void mutex_give(pthread_mutex_t *mutex) {
  replace_held(mutex, NULL);
  pthread_mutex_unlock(mutex);
}
