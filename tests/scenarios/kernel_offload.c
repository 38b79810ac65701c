// gpu-build: gcc -g -O1 -fopenacc -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify
// gpu-build: gcc -g -O1 -fopenmp -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify
// gpu-build: clang-19 -g -O1 -fopenmp --offload-arch=sm_90 --cuda-path=/usr/local/cuda-12 -fno-optimize-sibling-calls --libomptarget-nvptx-bc-path=/usr/lib/llvm-19/lib -Wl,-rpath,/usr/lib/llvm-19/lib
// options: --kernels
#include "case.h"

enum { LENGTH = 100000 }; // LLVM's own pool serves the small ones

// The directive shares the access's line, since only GCC's code has lines of its own.
#ifdef _OPENACC
#define COPIED _Pragma("acc parallel loop reduction(+ : sum) copyin(values[0:LENGTH])")
#define ONLY_ALLOCATED _Pragma("acc parallel loop reduction(+ : sum) create(values[0:LENGTH])")
#else
#define COPIED _Pragma("omp target teams distribute parallel for reduction(+ : sum) map(to : values[0:LENGTH]) map(sum)")
#define ONLY_ALLOCATED _Pragma("omp target teams distribute parallel for reduction(+ : sum) map(alloc : values[0:LENGTH]) map(sum)")
#endif

static NOINLINE long add_up(int count) {
  int *values = calloc(LENGTH, sizeof *values);
  long sum = 0;
  values[LENGTH - 1] = 7;
  COPIED for (int i = 0; i < count; i++) sum += values[i]; // expect(far_past_the_section): out-of-bounds
  free(values);
  return sum;
}
CASE(inside_the_section) { if (add_up(LENGTH) != 7) exit(1); }
CASE(far_past_the_section) { add_up(LENGTH + 50); }

CASE(created_but_not_copied) {
  int *values = calloc(LENGTH, sizeof *values);
  long sum = 0;
  ONLY_ALLOCATED for (int i = 0; i < LENGTH; i++) sum += values[i]; // expect(created_but_not_copied): uninitialized-read
  free(values);
}
