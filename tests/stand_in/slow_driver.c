// A STAND-IN for a CUDA driver that is busy with a long kernel. It is never installed.
//
// A copy or a free of the slow block waits until the test says what the call returns.
#include <stdlib.h>
#include <unistd.h>

void *_Atomic slow_block;
_Atomic int slow_result = -1, is_waiting;

static int await_result(const void *block) {
  if (block != slow_block) return 0;
  is_waiting = 1;
  while (slow_result < 0) usleep(1000);
  return slow_result;
}

int cuCtxGetCurrent(void **current) {
  static int context;
  *current = &context;
  return 0;
}

int cuMemAlloc_v2(void **block, size_t bytes) {
  *block = malloc(bytes);
  return 0;
}

int cuMemFree_v2(void *block) {
  int result = await_result(block);
  free(block);
  return result;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) {
  (void)from, (void)bytes;
  return await_result(to);
}
