// Three faults, of which -DFIXED mends the first. It writes a histogram to the file that it is given.
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

static void solve(void) {
  double *field = calloc(1000, sizeof *field);
  acc_copyin(field, 1000 * sizeof *field);
#ifdef FIXED
  acc_delete(field, 1000 * sizeof *field);
#endif
  free(field);
}

static void process_event(void) { acc_malloc(256); }

static void load_tables(void) {
  for (int table = 0; table < 2; table++) acc_malloc(4096);
}

int main(int argc, char **argv) {
  load_tables();
  solve();
  for (int event = 0; event < 5; event++) process_event();
  FILE *histogram = argc > 1 ? fopen(argv[1], "w") : NULL;
  if (!histogram) return 2;
  fputs("low,high,count\n0,1,12\n1,2,30\n2,3,7\n", histogram);
  return fclose(histogram);
}
