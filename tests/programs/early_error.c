// As a library, asks the loader for its error before the recorder has started, and then uses the heap.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 6, BYTES = 24 };

__attribute__((constructor)) static void fail_early(void) {
  void *volatile blocks[BLOCKS];
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < BLOCKS; i++) blocks[i] = malloc(BYTES);
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
    if (!dlsym(RTLD_DEFAULT, "absent")) puts(dlerror());
  }
}
