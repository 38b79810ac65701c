// GNU Fortran's `read`, `write` and `print` hand their items to libgfortran by address. These functions come
// before that library's, note the access, and pass the call on.
#include "inject/watch/accesses.h"
#include "inject/watch/interposing.h"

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

static void note(struct access access, size_t element_bytes, bool is_output) {
  if (is_output)
    accesses_read_all(access, element_bytes);
  else
    accesses_receive(access);
}

// Notes the part of the array that begins at `start` and has the first `rank` dimensions.
static void note_array(const struct descriptor *array, int rank, char *start, uintptr_t caller,
                       bool is_output) {
  if (!rank) {
    note((struct access){(uintptr_t)start, array->element_bytes, caller}, array->element_bytes, is_output);
    return;
  }
  ptrdiff_t count = array->dimensions[rank - 1].upper - array->dimensions[rank - 1].lower + 1;
  ptrdiff_t step = array->dimensions[rank - 1].stride * (ptrdiff_t)array->element_bytes;
  for (ptrdiff_t i = 0; i < count; i++) note_array(array, rank - 1, start + i * step, caller, is_output);
}

#define DEFINE_ARRAY(name, is_output)                                                                        \
  EXPORTED void name(void *statement, struct descriptor *array, int kind, size_t length) {                   \
    static _Atomic(void *) cache;                                                                            \
    if (watch_is_on() && array->base) note_array(array, array->rank, array->base, CALLER, is_output);        \
    REAL(&cache, "libgfortran.so.5", name)(statement, array, kind, length);                                  \
  }

// `parts` is 2 for a complex number, whose kind is the size of each part.
#define DEFINE_SCALAR(name, parts, is_output)                                                                \
  EXPORTED void name(void *statement, void *value, int kind) {                                               \
    static _Atomic(void *) cache;                                                                            \
    note((struct access){(uintptr_t)value, (size_t)kind * (parts), CALLER}, (size_t)kind, is_output);        \
    REAL(&cache, "libgfortran.so.5", name)(statement, value, kind);                                          \
  }

DEFINE_ARRAY(_gfortran_transfer_array, false)
DEFINE_ARRAY(_gfortran_transfer_array_write, true)
DEFINE_SCALAR(_gfortran_transfer_integer, 1, false)
DEFINE_SCALAR(_gfortran_transfer_integer_write, 1, true)
DEFINE_SCALAR(_gfortran_transfer_logical, 1, false)
DEFINE_SCALAR(_gfortran_transfer_logical_write, 1, true)
DEFINE_SCALAR(_gfortran_transfer_real, 1, false)
DEFINE_SCALAR(_gfortran_transfer_real_write, 1, true)
DEFINE_SCALAR(_gfortran_transfer_complex, 2, false)
DEFINE_SCALAR(_gfortran_transfer_complex_write, 2, true)
