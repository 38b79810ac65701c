#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

// Asked for no bytes, the C library may return NULL, which would look like a failure.
static size_t at_least_one(size_t bytes) { return bytes ? bytes : 1; }

void *memory_zeroed(size_t bytes) {
  void *block = calloc(1, at_least_one(bytes));
  if (!block) memory_exhausted();
  return block;
}

void *memory_resize(void *block, size_t bytes) {
  block = realloc(block, at_least_one(bytes));
  if (!block) memory_exhausted();
  return block;
}

void *list_grow(void *items, size_t *count, size_t *capacity, size_t item_bytes) {
  if (*count == *capacity) {
    *capacity = *capacity ? *capacity * 2 : 2;
    items = memory_resize(items, *capacity * item_bytes);
  }
  memset((char *)items + *count * item_bytes, 0, item_bytes);
  *count += 1;
  return items;
}
