// A STAND-IN for the CUDA driver, for tests on machines without a GPU. It is never installed.
//
// It has just enough to test how calls reach the recorder: its memory is the host's, and it runs nothing.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, MOST_BLOCKS = 64 };
static void *blocks[MOST_BLOCKS];
static int context;

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }

int cuCtxGetCurrent(void **current) {
  *current = &context;
  return 0;
}

int cuMemAlloc_v2(void **block, size_t bytes) {
  for (int i = 0; i < MOST_BLOCKS && bytes < 1 << 30; i++)
    if (!blocks[i]) return (*block = blocks[i] = malloc(bytes)) ? 0 : OUT_OF_MEMORY;
  return OUT_OF_MEMORY;
}

int cuMemFree_v2(void *block) {
  for (int i = 0; i < MOST_BLOCKS; i++)
    if (blocks[i] == block) {
      blocks[i] = NULL;
      free(block);
      return 0;
    }
  return INVALID_VALUE;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { return !memcpy(to, from, bytes); }

// Like the real driver, it may use its own exported functions.
int cuMemAllocAsync(void **block, size_t bytes, void *stream) {
  return stream ? INVALID_VALUE : cuMemAlloc_v2(block, bytes);
}
int cuMemAllocAsync_ptsz(void **block, size_t bytes, void *stream) {
  return stream == &context ? INVALID_VALUE : cuMemAlloc_v2(block, bytes);
}

// These two succeed only if every argument arrived, those on the stack included.
int cuLaunchKernel(long a, int b, int c, int d, int e, int f, int g, int h, long i, long j, long k) {
  const long given[] = {a, b, c, d, e, f, g, h, i, j, k};
  for (long n = 0; n < 11; n++)
    if (given[n] != n + 1) return INVALID_VALUE;
  return 0;
}

int cuLaunchKernelEx(const long *configuration, long b, long c, long d) {
  return configuration && *configuration == 1 && b == 2 && c == 3 && d == 4 ? 0 : INVALID_VALUE;
}

int cuCtxGetDevice(int *device) { return device ? *device = 0 : INVALID_VALUE; }

struct ipc_handle {
  char bytes[64];
};
int cuIpcOpenEventHandle(void **event, struct ipc_handle handle) {
  *event = &context;
  return handle.bytes[0] == 'a' && handle.bytes[63] == 'z' ? 0 : INVALID_VALUE;
}

int cuEventDestroy_v2(void *event) { return event == &context ? 0 : INVALID_VALUE; }

int cuNotInTheTable(void) { return 42; }

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t per_thread, int *missing) {
  (void)version;
  const struct {
    const char *name;
    void *function;
  } known[] = {{"cuGetProcAddress", cuGetProcAddress_v2},
               {"cuMemAlloc", cuMemAlloc_v2},
               {"cuMemFree", cuMemFree_v2},
               {"cuLaunchKernel", cuLaunchKernel},
               {"cuLaunchKernelEx", cuLaunchKernelEx},
               {"cuCtxGetDevice", cuCtxGetDevice},
               {"cuMemAllocAsync", per_thread ? cuMemAllocAsync_ptsz : cuMemAllocAsync},
               {"cuNotInTheTable", cuNotInTheTable}};
  *function = NULL;
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (!strcmp(name, known[i].name)) *function = known[i].function;
  *missing = !*function;
  return 0;
}
