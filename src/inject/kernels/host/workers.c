#include "inject/kernels/host/workers.h"

#include "inject/kernels/host/recovery.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { MOST_CORES = 16 };

struct batch {
  void (*work)(void *data, size_t number);
  void *data;
  size_t count;
  atomic_size_t next;
};

size_t workers_usable_cores(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores)) return 1;
  return CPU_COUNT(&cores) < MOST_CORES ? (size_t)CPU_COUNT(&cores) : MOST_CORES;
}

static void work_on(void *data) {
  struct batch *batch = data;
  for (size_t number = batch->next++; number < batch->count; number = batch->next++)
    batch->work(batch->data, number);
}

// An attempt of its own keeps even the caller from leaving while the others still use the batch.
static void *attempt_work(void *batch) {
  struct attempt attempt;
  recovery_try(&attempt, work_on, batch);
  return NULL;
}

void workers_for_each(size_t count, void (*work)(void *data, size_t number), void *data) {
  struct batch batch = {.work = work, .data = data, .count = count};
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t threads[MOST_CORES];
  size_t cores = workers_usable_cores();
  size_t started = 0;
  while (started + 1 < cores && started + 1 < count &&
         !pthread_create(&threads[started], NULL, attempt_work, &batch))
    started++;
  pthread_sigmask(SIG_SETMASK, &before, NULL);

  attempt_work(&batch);
  for (size_t i = 0; i < started; i++) pthread_join(threads[i], NULL);
  pthread_setcancelstate(cancel_state, NULL);
  recovery_abandon_if_stopped();
}
