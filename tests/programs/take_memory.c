// Allocates so many MiB for each argument, or frees the last block for "free". It frees the rest at its end.
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned), cuMemAlloc_v2(char **, size_t), cuMemFree_v2(char *);

int main(int argc, char **argv) {
  char *blocks[16] = {0};
  int count = 0, failed = argc > 16 || cuInit(0);
  for (int i = 1; i < argc && !failed; i++)
    if (count && !strcmp(argv[i], "free"))
      failed = cuMemFree_v2(blocks[--count]);
    else
      failed = cuMemAlloc_v2(&blocks[count++], strtoul(argv[i], NULL, 10) << 20);
  while (count && !failed) failed = cuMemFree_v2(blocks[--count]);
  return failed;
}
