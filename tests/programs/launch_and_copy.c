// Copies 50 kB to a stand-in device, and launches as often as its argument says.
#include <stdlib.h>

int cuInit(unsigned flags), cuMemAlloc_v2(void **block, size_t bytes), cuMemFree_v2(void *block);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes), cuLaunchKernelEx(long, long, long, long);

int main(int argc, char **argv) {
  static char data[50000];
  static const long configuration[7] = {1};
  void *block = NULL;
  int failed = cuInit(0) || cuMemAlloc_v2(&block, sizeof data) || cuMemcpyHtoD_v2(block, data, sizeof data);
  for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 3; left > 0; left--)
    failed |= cuLaunchKernelEx((long)configuration, 2, 3, 4);
  return failed || cuMemFree_v2(block);
}
