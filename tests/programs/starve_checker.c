// A correct program for the stand-in driver, in which the kernel checker runs out of host memory. From its
// Nth allocation on, all fail. usage: PTX_FILE FIRST_N LAST_N STEP, which runs a child for each N until one
// has allocations to spare. It prints how many children ran out.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int cuInit(unsigned), cuCtxSynchronize(void), cuDevicePrimaryCtxRetain(void **, int),
    cuDevicePrimaryCtxReset_v2(int);
int cuMemAlloc_v2(char **, size_t), cuMemAllocManaged(char **, size_t, unsigned), cuMemFree_v2(char *);
int cuMemAllocAsync(char **, size_t, void *), cuMemFreeAsync(char *, void *),
    cuMemcpyDtoH_v2(void *, char *, size_t);
int cuMemGetAddressRange_v2(char **, size_t *, char *);
int cuModuleLoadData(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuModuleUnload(void *), cuDevicePrimaryCtxRelease_v2(int);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
void stand_in_read_shadow(char *, size_t, char *);

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

enum { RAN_OUT = 0, WENT_WRONG = 1, HAD_ENOUGH = 2 };
static _Atomic long allocations_left = -1;
static _Atomic bool has_run_out;

static bool fails_for(void *caller) {
  Dl_info info;
  if (allocations_left < 0 || !dladdr(caller, &info) || !strstr(info.dli_fname, "gputally-kernels"))
    return false;
  if (allocations_left) {
    allocations_left--;
    return false;
  }
  has_run_out = true;
  return true;
}

void *malloc(size_t bytes) { return fails_for(__builtin_return_address(0)) ? NULL : __libc_malloc(bytes); }

void *calloc(size_t count, size_t bytes) {
  return fails_for(__builtin_return_address(0)) ? NULL : __libc_calloc(count, bytes);
}

void *realloc(void *block, size_t bytes) {
  return fails_for(__builtin_return_address(0)) ? NULL : __libc_realloc(block, bytes);
}

#define REQUIRE(condition)                                                                                   \
  do {                                                                                                       \
    if (condition) break;                                                                                    \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                                  \
    exit(WENT_WRONG);                                                                                        \
  } while (0)

static size_t size_of(char *address) {
  char *start;
  size_t bytes;
  return cuMemGetAddressRange_v2(&start, &bytes, address) ? 0 : bytes;
}

static int stand_ins(const char *variable) { return *(int *)dlsym(RTLD_DEFAULT, variable); }

static void work(const char *ptx) {
  void *context, *module, *kernel;
  char *kept, *freed, *ordered, *large, copy[100];
  *(bool *)dlsym(RTLD_DEFAULT, "stand_in_keeps_shadow") = true;
  REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0));
  REQUIRE(!cuMemAlloc_v2(&kept, 100) && size_of(kept) == 100);
  bool has_shadow = !has_run_out;
  REQUIRE(!cuMemAlloc_v2(&freed, 200) && size_of(freed) == 200 && !cuMemFree_v2(freed));
  REQUIRE(!cuMemAllocAsync(&ordered, 300, NULL) && size_of(ordered) == 300 && !cuMemFreeAsync(ordered, NULL));
  REQUIRE(!cuMemAllocManaged(&large, 100 << 20, 1) && size_of(large) == 100 << 20 && !cuMemFree_v2(large));

  REQUIRE(!cuModuleLoadData(&module, ptx) && !cuModuleGetFunction(&kernel, module, "scribble"));
  enum { CACHE_CLAIM = 900 }; // the descriptor of the lock that other ranks would wait for
  REQUIRE(fcntl(CACHE_CLAIM, F_GETFD) < 0);
  long index = 7;
  kept[index] = 1;
  REQUIRE(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&kept, &index}, NULL));
  REQUIRE(!cuCtxSynchronize() && !kept[index] && !cuMemcpyDtoH_v2(copy, kept, 0));

  REQUIRE(size_of(kept) == 100 && !size_of(freed));
  if (has_shadow) { // a shadow that is no longer kept up must forbid nothing
    char past_the_end;
    stand_in_read_shadow(kept + 100, 1, &past_the_end);
    REQUIRE(past_the_end == (has_run_out ? 'w' : '-'));
  }
  REQUIRE(!cuMemAllocManaged(&large, 480 << 20, 1)); // it fits only if the quarantine is emptied
  REQUIRE(!cuMemFree_v2(large) && !cuMemFree_v2(kept) && !cuModuleUnload(module));

  REQUIRE(!cuDevicePrimaryCtxReset_v2(0)); // addresses are then used again
  for (size_t bytes = 700; bytes < 704; bytes++)
    REQUIRE(!cuMemAlloc_v2(&kept, bytes) && size_of(kept) == bytes && !cuMemFree_v2(kept));
  REQUIRE(!cuDevicePrimaryCtxRelease_v2(0));
  REQUIRE(!stand_ins("stand_in_pushed_contexts") && !stand_ins("stand_in_capture_mode"));
}

int main(int argc, char **argv) {
  static char ptx[1 << 16];
  FILE *file = argc == 5 ? fopen(argv[1], "rb") : NULL;
  if (!file || !fread(ptx, 1, sizeof ptx - 1, file) || fclose(file)) return 2;
  int ran_out = 0;
  for (long n = strtol(argv[2], NULL, 10); n <= strtol(argv[3], NULL, 10); n += strtol(argv[4], NULL, 10)) {
    if (!fork()) {
      alarm(60); // a mutex that was left locked
      allocations_left = n;
      work(ptx);
      exit(has_run_out ? RAN_OUT : HAD_ENOUGH);
    }
    int status;
    wait(&status);
    if (WIFEXITED(status) && WEXITSTATUS(status) == HAD_ENOUGH) break;
    if (status) {
      fprintf(stderr, "with %ld allocations, the status was %#x\n", n, (unsigned)status);
      return 1;
    }
    ran_out++;
  }
  printf("ran out %d times\n", ran_out);
  return 0;
}
