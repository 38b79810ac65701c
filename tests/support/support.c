#include "support.h"

#include "base/memory.h"

#include <stdlib.h>

void memory_exhausted(void) { abort(); }

uint64_t random_below(uint64_t *seed, uint64_t limit) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (*seed >> 33) % limit;
}
