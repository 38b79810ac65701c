// Allocation and growing arrays, for the command and the kernel checker. The recorder must not allocate.
#pragma once

#include <stddef.h>

// The command and the kernel checker each define this. It does not return, so allocation never fails for its
// callers.
_Noreturn void memory_exhausted(void);

// Both are released with free().
void *memory_zeroed(size_t bytes);
void *memory_resize(void *block, size_t bytes);
#define NEW(type) ((type *)memory_zeroed(sizeof(type)))

// A list starts zeroed and is released with free(list.items). Adding may move its items.
#define LIST(type)                                                                                           \
  struct {                                                                                                   \
    type *items;                                                                                             \
    size_t count, capacity;                                                                                  \
  }

// Adds a zeroed item and gives its address.
#define LIST_ADD(list)                                                                                       \
  ((list).items =                                                                                            \
       list_grow((list).items, &(list).count, &(list).capacity, sizeof(__typeof__(*(list).items))),          \
   &(list).items[(list).count - 1])

#define LIST_EACH(item, list)                                                                                \
  for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)

#define LIST_SORT(list, compare)                                                                             \
  ((list).count ? qsort((list).items, (list).count, sizeof(__typeof__(*(list).items)), compare) : (void)0)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

// For LIST_ADD. Returns the items, which may have moved.
void *list_grow(void *items, size_t *count, size_t *capacity, size_t item_bytes);
