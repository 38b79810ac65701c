// Reaches one function by two paths. Its frame has a variable size, so that for some sizes both paths call
// the runtime from the same depth, and the frame's unused bytes still hold the first path's return addresses.
// Every size is tried, each from a depth of its own.
#include <alloca.h>
#include <openacc.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static void *volatile sink;

NOINLINE static void use(char *bytes) { sink = bytes; }

NOINLINE static void *allocate(size_t bytes) {
  void *block = acc_malloc(bytes);
  use(NULL);
  return block;
}

NOINLINE static void *work(int size, size_t bytes) {
  char scratch[size];
  use(scratch);
#ifdef INDIRECT // the frame is then not the innermost
  void *block = allocate(bytes);
#else
  void *block = acc_malloc(bytes);
#endif
  use(scratch);
  return block;
}

static void *volatile tidy;

NOINLINE static void tidy_step(int size) {
  (void)size;
  char buffer[256];
  use(buffer);
  tidy = work(16, 64);
}

NOINLINE static void leaky_step(int size) { sink = work(size, 1000); }

static void (*volatile steps[])(int) = {tidy_step, leaky_step};

NOINLINE static void try_size(int size) {
  use(alloca((size_t)size * 64));
  for (volatile int i = 0; i < 2; i++) steps[i](size);
  acc_free(tidy);
  sink = NULL;
}

int main(void) {
  for (int size = 16; size <= 512; size += 16) try_size(size);
  use(NULL);
}
