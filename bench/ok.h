// Ends a benchmark whose CUDA call failed, as its times would say nothing.
#pragma once

#include <cstdio>
#include <cstdlib>

#define OK(x)                                                                                                \
  do {                                                                                                       \
    cudaError_t e = (x);                                                                                     \
    if (e) {                                                                                                 \
      fprintf(stderr, "%s: %s\n", #x, cudaGetErrorName(e));                                                  \
      exit(1);                                                                                               \
    }                                                                                                        \
  } while (0)
