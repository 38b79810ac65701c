// The array intrinsics that GNU Fortran leaves to libgfortran, and that use every element of their arguments.
// These functions come before that library's, note the accesses, and pass the call on.
#include "inject/watch/fortran_arrays.h"
#include "inject/watch/interposing.h"

// Each takes its result first, and then the arrays that it reads. None has more than these arguments.
#define PARAMETERS struct descriptor *result, void *a, void *b, void *c, void *d, void *e
#define DEFINE(name, read_count)                                                                             \
  EXPORTED void _gfortran_##name(PARAMETERS) {                                                               \
    static _Atomic(void *) cache;                                                                            \
    if ((read_count) > 0) fortran_arrays_note(a, true, CALLER);                                              \
    if ((read_count) > 1) fortran_arrays_note(b, true, CALLER);                                              \
    fortran_arrays_note(result, false, CALLER);                                                              \
    REAL(&cache, "libgfortran.so.5", _gfortran_##name)(result, a, b, c, d, e);                               \
  }

#define DEFINE_REAL(name, read_count) DEFINE(name##_r4, read_count) DEFINE(name##_r8, read_count)
#define DEFINE_COMPLEX(name, read_count) DEFINE(name##_c4, read_count) DEFINE(name##_c8, read_count)
#define DEFINE_ORDERED(name, read_count)                                                                     \
  DEFINE_REAL(name, read_count) DEFINE(name##_i4, read_count) DEFINE(name##_i8, read_count)
#define DEFINE_NUMERIC(name, read_count) DEFINE_ORDERED(name, read_count) DEFINE_COMPLEX(name, read_count)

DEFINE_REAL(arandom, 0) // random_number
DEFINE_REAL(reshape, 1)
DEFINE_COMPLEX(reshape, 1)
DEFINE(reshape_4, 1)
DEFINE(reshape_8, 1)
DEFINE(cshift0_4, 1)
DEFINE(cshift0_8, 1)
DEFINE(spread, 1)
DEFINE_NUMERIC(matmul, 2)
// These are calls only if they are given a dimension.
DEFINE_NUMERIC(sum, 1)
DEFINE_NUMERIC(product, 1)
DEFINE_ORDERED(maxval, 1)
DEFINE_ORDERED(minval, 1)
