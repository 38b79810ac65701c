// Functions of the C library that touch the program's arrays. `gputally flags` has the linker send the
// program's own calls here, with --wrap. Clang calls the __tsan_ names by itself.
#include "inject/watch/accesses.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ACCESS(pointer, bytes) ((struct access){(uintptr_t)(pointer), bytes, CALLER})

EXPORTED void *__wrap_memset(void *to, int value, size_t bytes) {
  accesses_write(ACCESS(to, bytes));
  return memset(to, value, bytes);
}

EXPORTED void *__wrap_memmove(void *to, const void *from, size_t bytes) {
  accesses_copy_from(ACCESS(from, bytes));
  accesses_write(ACCESS(to, bytes));
  return memmove(to, from, bytes);
}

EXPORTED void *__wrap_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
EXPORTED void *__tsan_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
EXPORTED void *__tsan_memmove(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
EXPORTED void *__tsan_memset(void *to, int value, size_t bytes) __attribute__((alias("__wrap_memset")));

EXPORTED ssize_t __wrap_read(int file, void *to, size_t bytes) {
  accesses_receive(ACCESS(to, bytes));
  return read(file, to, bytes);
}

EXPORTED size_t __wrap_fread(void *to, size_t element_bytes, size_t count, FILE *file) {
  accesses_receive(ACCESS(to, element_bytes * count));
  return fread(to, element_bytes, count, file);
}

EXPORTED ssize_t __wrap_write(int file, const void *from, size_t bytes) {
  accesses_read_all(ACCESS(from, bytes), 0);
  return write(file, from, bytes);
}

EXPORTED size_t __wrap_fwrite(const void *from, size_t element_bytes, size_t count, FILE *file) {
  accesses_read_all(ACCESS(from, element_bytes * count), element_bytes);
  return fwrite(from, element_bytes, count, file);
}
