// The lists of parameters that cuBLAS's routines have, from signatures.def.
#pragma once

enum blas_signature {
#define SIGNATURE(id, ...) SIGNATURE_##id,
#include "runtimes/cublas/signatures.def"
#undef SIGNATURE
  SIGNATURE_COUNT
};

// How many arguments a routine with each signature takes, with its handle.
// clang-format off
#define SIGNATURE_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, count, ...) count
#define SIGNATURE(id, operation, ...) WORDS_OF_##id = SIGNATURE_PICK(__VA_ARGS__, \
  24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1),
enum {
#include "runtimes/cublas/signatures.def"
};
// clang-format on
#undef SIGNATURE
#undef SIGNATURE_PICK
