// Looks for GPU runtimes in the ways that programs do, and prints what it finds. It is linked against none.
#include <dlfcn.h>
#include <stdio.h>

extern int cuInit(unsigned) __attribute__((weak));
extern void *acc_malloc(size_t) __attribute__((weak));

int main(void) {
  void *const scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
  printf("weak: %d %d\n", cuInit != NULL, acc_malloc != NULL);
  for (int i = 0; i < 3; i++) {
    printf("dlsym: %d", dlsym(scopes[i], "cuInit") || dlsym(scopes[i], "acc_copyin"));
    printf(", error: %d\n", dlerror() != NULL);
  }
}
