// Starts the driver, or cuFile, in the way that its first argument names, and exits with its second if that
// fails.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *driver;

static int call(void *library, const char *name, void *first, size_t second) {
  int (*function)(void *, size_t) = dlsym(library, name); // the look-up
  if (!function) puts(dlerror());
  return function ? function(first, second) : -1; // the call
}

static int start(void) {
  driver = dlopen("libcuda.so.1", RTLD_NOW); // the opening
  return driver ? call(driver, "cuInit", NULL, 0) : -1;
}

static void *allocate(void) {
  void *context = NULL, *block = NULL;
  if (!driver && start()) return NULL;
  call(driver, "cuDevicePrimaryCtxRetain", &context, 0);
  call(driver, "cuCtxSetCurrent", context, 0);
  call(driver, "cuMemAlloc_v2", &block, 100);
  return block;
}

static int open_cufile(const char *path) {
  void *cufile = dlopen(path, RTLD_NOW);
  allocate(); // which a failure leaves behind
  int status = call(cufile, "cuFileDriverOpen", NULL, 0);
  call(cufile, "cuFileDriverClose", NULL, 0);
  return status;
}

static int ask_driver_for(const char *name) {
  int (*look_up)(const char *, void **, int, long) = dlsym(driver, "cuGetProcAddress");
  void *function = NULL;
  return look_up(name, &function, 12000, 0) || !function;
}

static int attempt(const char *way, const char *name) {
  int number = 0;
  void *module;
  if (!strcmp(way, "cufile")) return open_cufile(name);
  if (!strcmp(way, "runtime")) return call(dlopen(name, RTLD_NOW), "cudaGetDeviceCount", &number, 0);
  if (!strcmp(way, "anywhere")) return !dlsym(RTLD_DEFAULT, name);
  if (start()) return 1;
  if (!strcmp(way, "version") && !call(driver, "cuDriverGetVersion", &number, 0)) printf("%d\n", number);
  if (!strcmp(way, "symbol")) return call(driver, name, NULL, 0);
  if (!strcmp(way, "either"))
    return call(driver, name, NULL, 0) && call(driver, "cuStreamWaitValue32", NULL, 0), 1;
  if (!strcmp(way, "proc")) return ask_driver_for(name);
  if (!strcmp(way, "second")) return call(dlopen(name, RTLD_NOW), "cuInit", NULL, 0);
  return !strcmp(way, "load") ? call(driver, "cuModuleLoadData", &module, (size_t) "image") : 0;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  int failed = attempt(argv[1], argc > 3 ? argv[3] : "");
  if (getenv("THEN_WORK")) call(driver, "cuMemFree_v2", allocate(), 0);
  return failed ? (int)strtol(argv[2], NULL, 10) : 0;
}
