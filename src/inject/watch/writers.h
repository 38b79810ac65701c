// Numbers the stores that write mapped memory, so that a cell has room to name one. For any thread.
#pragma once

#include "inject/watch/shadow.h"

// An open hash table of return addresses. Number 0 stands for any store that found no place in it.
enum { WRITER_COUNT = 1 << CELL_WRITER_BITS };
extern _Atomic uintptr_t writers[WRITER_COUNT] __attribute__((visibility("hidden")));

static inline unsigned writers_first_place(uintptr_t caller) { return (unsigned)(caller / 4 % WRITER_COUNT); }

unsigned writers_search(uintptr_t caller);

static inline unsigned writers_number(uintptr_t caller) {
  unsigned number = writers_first_place(caller);
  if (atomic_load_explicit(&writers[number], memory_order_relaxed) == caller) return number;
  return writers_search(caller);
}
