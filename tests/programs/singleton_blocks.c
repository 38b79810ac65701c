// Leaks one block of the stand-in driver's, and leaves its address where the argument says.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int cuInit(unsigned), cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);

#ifndef ARRAY_BYTES
#define ARRAY_BYTES (1 << 16)
#endif

// With -fno-toplevel-reorder, the small variables lie between the two arrays.
_Alignas(1 << 16) char before[ARRAY_BYTES];
void *workspace, *libcudart_static_0123;
_Thread_local void *libcudart_static_4567;
_Alignas(1 << 16) char after[ARRAY_BYTES];

// As a smart pointer's destructor does, even if the runtime has unloaded and refuses its release.
static void forget(void) { workspace = NULL; }

int main(int argc, char **argv) {
  const char *place = argc > 1 ? argv[1] : "";
  void *block;
  if (!strcmp(place, "older destructor")) return atexit(forget) || cuInit(0) || cuMemAlloc_v2(&workspace, 64);
  if (!strcmp(place, "newer destructor")) return cuInit(0) || atexit(forget) || cuMemAlloc_v2(&workspace, 64);
  if (!strcmp(place, "dangling") && (cuMemAlloc_v2(&workspace, 64) || cuMemFree_v2(workspace))) return 2;
  if (cuMemAlloc_v2(strcmp(place, "stored") ? &block : &workspace, 64)) return 2;
  if (!strcmp(place, "dangling")) return block != workspace;
  if (!strcmp(place, "copied") || !strcmp(place, "unmapped")) workspace = block;
  if (!strcmp(place, "unmapped")) return munmap(before, sizeof before);
  if (!strcmp(place, "cudart")) libcudart_static_0123 = libcudart_static_4567 = block;
  if (argc < 3) return 0;
  void *library = dlopen(argv[2], RTLD_LAZY);
  void (*remember)(void *) = dlsym(library, "remember");
  remember(block);
  return !strcmp(place, "closed") && dlclose(library);
}
