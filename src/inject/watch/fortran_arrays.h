// The accesses that libgfortran is about to make to an array that it is given by descriptor.
#pragma once

#include "inject/watch/watch.h"

// An array descriptor of GCC 8 and later.
struct descriptor {
  char *base;
  size_t offset, element_bytes;
  int version;
  signed char rank, type;
  short attribute;
  ptrdiff_t span;
  struct {
    ptrdiff_t stride, lower, upper;
  } dimensions[];
};

// The array is read if `is_read` is set, and otherwise written. One that is not allocated yet is left alone.
void fortran_arrays_note(const struct descriptor *array, bool is_read, uintptr_t caller);

// The same for elements that lie side by side.
void fortran_arrays_note_run(struct access access, size_t element_bytes, bool is_read);
