// The driver's pinned memory is a shared anonymous mapping. Only on such memory may touches be looked for.
#include "../../src/inject/record/cuda/page_touches.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { PIECE = PAGE_TOUCH_BYTES, BYTES = 8 * PIECE };

static uint64_t map(int flags, int file) {
  return (uintptr_t)memset(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, file, 0), 7, BYTES);
}

int main(void) {
  int file = memfd_create("file", 0);
  assert(!ftruncate(file, BYTES));
  assert(!page_touches_can_be_seen(map(MAP_PRIVATE | MAP_ANONYMOUS, -1), BYTES));
  assert(!page_touches_can_be_seen(map(MAP_SHARED, file), BYTES));
  uint64_t shared = map(MAP_SHARED | MAP_ANONYMOUS, -1);
  assert(!page_touches_can_be_seen(shared, BYTES + 1));
  assert(page_touches_can_be_seen(shared, BYTES));

  uint64_t start = roundup(shared + 1, PIECE);
  const volatile char *watched = (const char *)start;
  assert(page_touches_clear(start, 2L * PIECE));
  assert(watched[-1] == 7 && watched[2L * PIECE] == 7);
  assert(!page_touches_find(start, 2L * PIECE));
  assert(watched[2L * PIECE - 1] == 7);
  assert(page_touches_find(start, 2L * PIECE));

  assert(page_touches_clear(start, PIECE));
  assert(write(file, (const char *)start, PIECE) == PIECE);
  assert(page_touches_find(start, PIECE));
  return 0;
}
