// Releases its block only if a call succeeds, as cudart passes no release on after a fatal error.
#include <stddef.h>

int cuInit(unsigned), cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);
int cuModuleLoadData(void **, const void *);

int main(void) {
  void *block, *module;
  if (cuInit(0) || cuMemAlloc_v2(&block, 64)) return 2;
  return cuModuleLoadData(&module, "") ? 0 : cuMemFree_v2(block);
}
