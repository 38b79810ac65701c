// Nanoseconds for one malloc and free of a small block. With an argument, something has been mapped and
// unmapped first.
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 20, PAIRS = 2000000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  (void)argv;
  double best = 1e30, *data = calloc(100, sizeof *data);
  acc_free(acc_malloc(8));
  if (argc > 1) {
    acc_copyin(data, 100 * sizeof *data);
    acc_delete(data, 100 * sizeof *data);
  }
  for (int round = 0; round < ROUNDS; round++) {
    double start = now();
    for (int i = 0; i < PAIRS; i++) {
      void *volatile block = malloc(64);
      free(block);
    }
    double each = (now() - start) / PAIRS;
    if (each < best) best = each;
  }
  printf("%.2f\n", best);
  free(data);
}
