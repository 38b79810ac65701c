// Maps an array, computes on it, and ends in the way that its first argument names.
#include <openacc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 4096 };

int main(int argc, char **argv) {
  const char *way = argc > 1 ? argv[1] : "good";
  char *array = malloc(BYTES);
  acc_copyin(array, BYTES); // the mapping
#pragma acc parallel present(array [0:BYTES])
  array[0] = 1;
  if (!strcmp(way, "killed")) raise(SIGKILL);
  if (!strstr(way, "stale")) acc_copyout(array, BYTES);
  free(array);
  if (!strcmp(way, "stale-then-killed")) raise(SIGKILL);
  return strcmp(way, "fails") ? 0 : 3;
}
