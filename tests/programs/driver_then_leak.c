// Calls the driver twice, and then leaks, in itself and in a forked child.
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int cuInit(unsigned flags);

int main(void) {
  acc_free(acc_malloc(8));
  for (int call = 0; call < 2; call++)
    if (cuInit(0)) return 1;
  pid_t child = fork();
  (void)acc_malloc(100);
  if (child == 0) exit(0);
  wait(NULL);
  puts("went on");
}
