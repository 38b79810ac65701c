// One thread stays in a call while the main thread makes many. Prints the size of the spool in MB.
// usage: slow_call region|copy|free RESULT|abort
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cuMemAlloc_v2(void **block, size_t bytes);
int cuMemFree_v2(void *block);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes);
extern void *_Atomic slow_block;
extern _Atomic int slow_result, is_waiting;

enum { BLOCK_BYTES = 4096, PAIRS = 1500000 }; // their events take 144 MB

static void wait_in_region(void) {
  is_waiting = 1;
  while (slow_result < 0) usleep(1000);
}

static void *call_slowly(void *kind) {
  static const char data[BLOCK_BYTES];
  if (!strcmp(kind, "region")) {
    void (*volatile wait)(void) = wait_in_region;
#pragma acc parallel // the region
    wait();
  }
  if (!strcmp(kind, "copy")) cuMemcpyHtoD_v2(slow_block, data, sizeof data); // the copy
  cuMemFree_v2(slow_block);                                                  // the free
  return NULL;
}

// The analyst runs at a pace of its own. Waiting for it now and then keeps that out of the spool's size.
static void make_many_calls(void) {
  for (int i = 0; i < PAIRS; i++) {
    void *block;
    cuMemAlloc_v2(&block, 8);
    cuMemFree_v2(block);
    if (i % 20000 == 0) usleep(5000);
  }
}

static void print_spool_size(void) {
  char pattern[4096];
  snprintf(pattern, sizeof pattern, "%s/*.spool", getenv("GPUTALLY_RUN"));
  glob_t spools;
  struct stat status;
  if (!glob(pattern, 0, NULL, &spools) && !stat(spools.gl_pathv[0], &status))
    printf("%ld\n", status.st_size / 1000000);
  fflush(stdout);
}

int main(int argc, char **argv) {
  if (argc < 3) return 99;
  void *block;
  cuMemAlloc_v2(&block, BLOCK_BYTES);
  slow_block = block;
  pthread_t thread;
  pthread_create(&thread, NULL, call_slowly, argv[1]);
  while (!is_waiting) usleep(1000);
  make_many_calls();
  print_spool_size();
  if (!strcmp(argv[2], "abort")) abort();
  slow_result = atoi(argv[2]);
  pthread_join(thread, NULL);
}
