// The arguments of one call of a cuBLAS routine, by their names, and the matrices and vectors that they give.
#pragma once

#include "runtimes/cublas/numbers.h"

// What signatures.def may list. The names are those of cuBLAS's header, in capitals.
// clang-format off
enum parameter {
  END_OF_PARAMETERS,
  // Options and types, which always have 32 bits
  TRANS, TRANSA, TRANSB, UPLO, DIAG, SIDE, ALGO, COMPUTETYPE, EXECUTIONTYPE,
  ATYPE, BTYPE, CTYPE, XTYPE, YTYPE, ALPHATYPE, RESULTTYPE, CSTYPE, PARAMTYPE,
  // Sizes, which have 64 bits in the routines whose names end in _64
  FIRST_SIZE, M = FIRST_SIZE, N, K, KL, KU, LDA, LDB, LDC, INCX, INCY, BATCHCOUNT,
  // Strides and pointers
  FIRST_WORD, STRIDEA = FIRST_WORD, STRIDEB, STRIDEC, STRIDEX, STRIDEY,
  A, B, C, X, Y, AARRAY, BARRAY, CARRAY, XARRAY, YARRAY,
  AP, // a triangle, packed
  ALPHA, BETA, RESULT, PARAM,
  REAL_BETA,    // it is real although alpha is complex
  COSINE, SINE, // c and s
  PARAMETER_COUNT
};
// clang-format on

struct blas_call {
  struct library_work *work;
  bool has[PARAMETER_COUNT];
  int64_t value[PARAMETER_COUNT];     // 0 for those that it does not have
  struct number_type element, scalar; // as its row gives them
  bool has_wide_sizes, has_device_scalars;
  bool has_unknown_type;
};

// The parameters that belong to a pointer, such as its leading dimension, its type and its stride in a batch,
// follow from its name. The sizes count elements. None of these adds anything to the work.
struct access blas_matrix(struct blas_call *call, enum parameter name, int64_t rows, int64_t columns);
// The matrix that has this shape once the option `trans` has been applied to it.
struct access blas_transposed(struct blas_call *call, enum parameter name, enum parameter trans, int64_t rows,
                              int64_t columns);
// The part of a square matrix that UPLO and DIAG leave. With AP it is packed, and with K it is a band.
struct access blas_triangle(struct blas_call *call, enum parameter name, int64_t order);
struct access blas_triangular_band(struct blas_call *call, int64_t order);
// The band of A that KL and KU give.
struct access blas_band(struct blas_call *call, int64_t rows, int64_t columns);
struct access blas_vector(struct blas_call *call, enum parameter name, int64_t length);

// The type that the parameter `type` gives, or `otherwise` if the routine has no such parameter.
struct number_type blas_type(struct blas_call *call, enum parameter type, struct number_type otherwise);
// ALPHA or BETA.
struct factor blas_factor(struct blas_call *call, enum parameter name);
// Adds numbers that the pointer mode puts on the host or the device, if they are on the device.
void blas_add_scalars(struct blas_call *call, enum parameter name, uint32_t bytes, uint64_t count,
                      unsigned effects);
