// As a library, asks the loader for its error before the recorder has started, and then uses the heap.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void fail_early(void) {
  if (!dlopen("absent.so", RTLD_NOW)) puts(dlerror());
  for (size_t bytes = 1; bytes < 400; bytes += 4) puts(malloc(bytes) ? "got" : "none");
}
