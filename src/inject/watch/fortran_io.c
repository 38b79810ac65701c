// GNU Fortran's `read`, `write` and `print` hand their items to libgfortran by address. These functions come
// before that library's, note the access, and pass the call on.
#include "inject/watch/fortran_arrays.h"
#include "inject/watch/interposing.h"

#define DEFINE_ARRAY(name, is_output)                                                                        \
  EXPORTED void name(void *statement, struct descriptor *array, int kind, size_t length) {                   \
    static _Atomic(void *) cache;                                                                            \
    fortran_arrays_note(array, is_output, CALLER);                                                           \
    REAL(&cache, "libgfortran.so.5", name)(statement, array, kind, length);                                  \
  }

// `parts` is 2 for a complex number, whose kind is the size of each part.
#define DEFINE_SCALAR(name, parts, is_output)                                                                \
  EXPORTED void name(void *statement, void *value, int kind) {                                               \
    static _Atomic(void *) cache;                                                                            \
    fortran_arrays_note_run((struct access){(uintptr_t)value, (size_t)kind * (parts), CALLER}, (size_t)kind, \
                            is_output);                                                                      \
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
