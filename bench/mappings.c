// With a million mappings live: nanoseconds for a mapping call, for an unrelated malloc and free, and for
// the same in each of eight threads at once (processor time, so that it holds on few cores too).
#include <openacc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LIVE = 1000000, CALLS = 1000000, BYTES = 48, THREADS = 8, STRIDE = 7919 };
static void *mapped[LIVE], *unrelated[LIVE];

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *churn(void *each) {
  double start = now(CLOCK_THREAD_CPUTIME_ID);
  for (int i = 0; i < 10 * CALLS; i++) {
    void *volatile block = malloc(64);
    free(block);
  }
  *(double *)each = (now(CLOCK_THREAD_CPUTIME_ID) - start) / (10 * CALLS);
  return NULL;
}

static double churn_in_threads(int count) {
  pthread_t threads[THREADS];
  double each[THREADS], sum = 0;
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, churn, &each[i]);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL), sum += each[i];
  return sum / count;
}

int main(void) {
  for (int i = 0; i < LIVE; i++) { // side by side, which is the hard case
    mapped[i] = malloc(BYTES), unrelated[i] = malloc(BYTES);
    acc_create(mapped[i], BYTES);
  }
  double start = now(CLOCK_MONOTONIC);
  for (long i = 0; i < CALLS; i++) {
    acc_delete(mapped[i * STRIDE % LIVE], BYTES);
    acc_create(mapped[i * STRIDE % LIVE], BYTES);
  }
  printf("mapping_call %.1f\n", (now(CLOCK_MONOTONIC) - start) / (2 * CALLS));
  start = now(CLOCK_MONOTONIC);
  for (long i = 0; i < LIVE; i++) free(unrelated[i * STRIDE % LIVE]);
  printf("unrelated_free %.1f\n", (now(CLOCK_MONOTONIC) - start) / LIVE);
  printf("one_thread %.1f\n", churn_in_threads(1));
  printf("eight_threads %.1f\n", churn_in_threads(THREADS));
  for (int i = 0; i < LIVE; i++) acc_delete(mapped[i], BYTES);
}
