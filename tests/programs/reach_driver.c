// Reaches the driver in the way that its first argument names, then allocates two blocks. It frees one, or
// with a second argument both; with a third a launch and a question fail. Built with -DLINKED it is linked
// against the driver.
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

typedef int allocate_function(void **, size_t, void *), release_function(void *);
typedef int lookup_function(const char *, void *, int, uint64_t, int *);
static allocate_function *allocate;
static release_function *release;

typedef int launch_function(long, int, int, int, int, int, int, int, long, long, long);
static launch_function *launch_kernel;
static int (*launch_extended)(long, long, long, long), (*get_device)(int *);

// Both launches go to stream 9.
static void launch(int times) {
  for (int device = 1; launch_kernel && times--;) {
    assert(!launch_kernel(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
    assert(!launch_extended((long)(const long[7]){1, [4] = 9}, 2, 3, 4));
    assert(!get_device(&device) && !device);
  }
}

#ifdef LINKED
struct ipc_handle {
  char bytes[64];
};
allocate_function cuMemAlloc_v2;
release_function cuMemFree_v2, cuEventDestroy_v2;
launch_function cuLaunchKernel;
int cuLaunchKernelEx(long, long, long, long), cuCtxGetDevice(int *);
int cuIpcOpenEventHandle(void **, struct ipc_handle);

static void use_link(void) {
  void *event;
  allocate = cuMemAlloc_v2, release = cuMemFree_v2;
  launch_kernel = cuLaunchKernel, launch_extended = cuLaunchKernelEx, get_device = cuCtxGetDevice;
  assert(!cuIpcOpenEventHandle(&event, (struct ipc_handle){{[0] = 'a', [63] = 'z'}}));
  assert(!cuEventDestroy_v2(event));
}
#else

static void use_link(void) {}
#endif

static void use_lookup(void *driver, int per_thread) {
  lookup_function *lookup = dlsym(driver, "cuGetProcAddress_v2");
  int (*other)(void), missing;
  assert(!lookup("cuGetProcAddress", &lookup, 13000, 0, &missing));
  assert(!lookup("", &other, 13000, 0, &missing) && missing && !other);
  assert(!lookup("cuNotInTheTable", &other, 13000, 0, &missing) && other() == 42);
  lookup(per_thread ? "cuMemAllocAsync" : "cuMemAlloc", &allocate, 13000, per_thread, &missing);
  lookup("cuMemFree", &release, 13000, 0, &missing);
  lookup("cuLaunchKernel", &launch_kernel, 13000, 0, &missing);
  lookup("cuLaunchKernelEx", &launch_extended, 13000, 0, &missing);
  lookup("cuCtxGetDevice", &get_device, 13000, 0, &missing);
}

int main(int argc, char **argv) {
  const char *way = argv[1];
  int global = !strcmp(way, "default") || !strcmp(way, "next");
  void *driver =
      dlopen("libcuda.so.1", RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL)); // found by our RUNPATH
  assert(driver);
  void *scope = !global ? driver : !strcmp(way, "next") ? RTLD_NEXT : RTLD_DEFAULT;
  allocate = dlsym(scope, "cuMemAlloc_v2"), release = dlsym(scope, "cuMemFree_v2");
  assert(!dlerror() && !dlsym(scope, "cuMemAllocManaged") && dlerror());
  if (!strcmp(way, "linked")) use_link();
  if (!strcmp(way, "lookup") || !strcmp(way, "per-thread")) use_lookup(driver, !strcmp(way, "per-thread"));

  void *first, *second;
  errno = EDOM;
  launch(5);
  assert(!allocate(&first, 100, NULL));
  assert(!allocate(&second, 200, NULL)); // the second block
  assert(!release(first));
  assert(errno == EDOM);
  if (argc > 2) assert(!release(second));
  launch(4);
  if (argc > 3) assert(launch_kernel(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)); // the bad launch
  if (argc > 3) assert(get_device(NULL) == 1);                          // the bad question
}
