// Libraries that were written for speed may branch on unwritten shared memory that they will throw away, so
// neither instrumenter looks for it in their lines.
#pragma once

#include "base/memory.h"
#include "base/slice.h"

#include <stdbool.h>
#include <string.h>

static inline bool is_library_header(struct slice path) {
  static const char *const folders[] = {"/cub/",     "/thrust/", "/include/cuda/",     "/cccl/",
                                        "/cutlass/", "/cute/",   "/cooperative_groups"};
  for (size_t i = 0; i < COUNT_OF(folders); i++)
    if (memmem(path.text, path.length, folders[i], strlen(folders[i]))) return true;
  return false;
}
