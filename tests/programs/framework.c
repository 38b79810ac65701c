// Stands for a library or framework under the name that a test gives it: it calls CUDA for its caller.
#include <stddef.h>

int cublasLtCreate(void **) __attribute__((weak));
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);

int create_light_handle(void **handle) { return cublasLtCreate(handle) != 0; }

void *remembered;
void remember(void *handle) { remembered = handle; }

// A test may give this the name of a vendor library's entry point.
#ifndef ENTRY
#define ENTRY pass_on
#endif

// Calls the next function of the chain. The last launches the kernel.
struct launch {
  void *kernel, **arguments;
  int (**chain)(struct launch *);
};
int ENTRY(struct launch *launch) {
  int (*next)(struct launch *) = *launch->chain++;
  if (next) return next(launch) != 0;
  return cuLaunchKernel(launch->kernel, 1, 1, 1, 1, 1, 1, 0, NULL, launch->arguments, NULL) != 0;
}
