#include "inject/watch/writers.h"

_Atomic uintptr_t writers[WRITER_COUNT];

unsigned writers_search(uintptr_t caller) {
  enum { MOST_TRIES = 32, STRIDE = 613 };
  for (unsigned try = 0; try < MOST_TRIES; try++) {
    unsigned number = (writers_first_place(caller) + try * STRIDE) % WRITER_COUNT;
    if (!number) continue;
    uintptr_t found = writers[number];
    if (!found && atomic_compare_exchange_strong(&writers[number], &found, caller)) return number;
    if (found == caller) return number;
  }
  return 0;
}
