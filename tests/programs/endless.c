// Churns and grows until its input ends. It prints a line, and waits for one, after each 20,000 steps.
#include "../../include/gputally.h"

#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  void *large = acc_malloc(1 << 24); // the largest
  unsigned seed = 1;
  do {
    for (int step = 0; step < 20000; step++) {
      gputally_step();
      acc_free(acc_malloc(1 + (size_t)rand_r(&seed) % 100000));
      if (step % 100 == 0) acc_malloc(100); // the fastest
      if (step % 1000 == 0) acc_malloc(10); // the slower
    }
    puts("done");
    fflush(stdout);
  } while (getchar() == '\n');
  acc_free(large);
}
