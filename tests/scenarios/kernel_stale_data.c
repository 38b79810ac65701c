// gpu-build: gcc -g -O1 -fopenacc -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify
// gpu-build: gcc -g -O1 -fopenmp -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify
// gpu-build: clang-19 -g -O1 -fopenmp --offload-arch=sm_90 --cuda-path=/usr/local/cuda-12 -fno-optimize-sibling-calls --libomptarget-nvptx-bc-path=/usr/lib/llvm-19/lib -Wl,-rpath,/usr/lib/llvm-19/lib
// options: --kernels
// The host changes mapped data, and a construct reads the device's old copy. Nothing is built with `gputally flags`.
#include "case.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef _OPENACC
#define COPY_IN(...) PRAGMA(acc enter data copyin(__VA_ARGS__))
#define CREATE(...) PRAGMA(acc enter data create(__VA_ARGS__))
#define COPY_OUT(...) PRAGMA(acc exit data copyout(__VA_ARGS__))
#define DELETE(...) PRAGMA(acc exit data delete(__VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(acc update device(__VA_ARGS__))
#define TO_HOST(...) PRAGMA(acc update self(__VA_ARGS__))
#define LOOP(...) PRAGMA(acc parallel loop copy(__VA_ARGS__))
#else
#define COPY_IN(...) PRAGMA(omp target enter data map(to : __VA_ARGS__))
#define CREATE(...) PRAGMA(omp target enter data map(alloc : __VA_ARGS__))
#define COPY_OUT(...) PRAGMA(omp target exit data map(from : __VA_ARGS__))
#define DELETE(...) PRAGMA(omp target exit data map(delete : __VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(omp target update to(__VA_ARGS__))
#define TO_HOST(...) PRAGMA(omp target update from(__VA_ARGS__))
#define LOOP(...) PRAGMA(omp target teams distribute parallel for map(tofrom : __VA_ARGS__))
#endif

enum { SMALL = 100, LARGE = 100000 };

static NOINLINE double *counted(int n) {
  double *v = malloc(n * sizeof *v);
  for (int i = 0; i < n; i++) v[i] = i + 1;
  return v;
}

// The directive shares the access's line, since only GCC's code has lines of its own.
static NOINLINE void twice(double *out, const double *in, int n) {
  LOOP(out[0:n], in[0:n]) for (int i = 0; i < n; i++) out[i] = 2 * in[i]; // expect(input_changed): missing-update message~400000 expect(changed_after_many_steps): missing-update expect(halo_fetched_but_not_sent): missing-update
}

static void step(int n, int earlier_steps, int updates) {
  double *in = counted(n), *out = counted(n);
  COPY_IN(in[0:n], out[0:n])
  for (int i = 0; i < earlier_steps; i++) twice(out, in, n);
  in[n / 2] = -1;
  if (updates) { TO_DEVICE(in[n / 2:1]) }
  twice(out, in, n);
  DELETE(in[0:n], out[0:n])
  free(in), free(out);
}
CASE(input_changed) { step(LARGE, 0, 0); }
CASE(changed_after_many_steps) { step(SMALL, 10, 0); }

static void wrap_round(int sends) {
  double *a = counted(LARGE), *b = counted(LARGE);
  COPY_IN(a[0:LARGE], b[0:LARGE])
  twice(b, a, LARGE);
  TO_HOST(b[0:LARGE])
  b[0] = b[LARGE - 2];
  if (sends) { TO_DEVICE(b[0:1]) }
  twice(a, b, LARGE);
  DELETE(a[0:LARGE], b[0:LARGE])
  free(a), free(b);
}
CASE(changes_are_sent) { step(LARGE, 0, 1), step(SMALL, 5, 1), wrap_round(1); }
CASE(halo_fetched_but_not_sent) { wrap_round(0); }

static void each_side_fills_the_scratch_first(void) {
  double *in = counted(LARGE), *scratch = counted(LARGE), *out = counted(LARGE);
  COPY_IN(in[0:LARGE]) CREATE(scratch[0:LARGE], out[0:LARGE])
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < LARGE; i++) scratch[i] = round;
    twice(scratch, in, LARGE), twice(out, scratch, LARGE);
  }
  DELETE(in[0:LARGE], scratch[0:LARGE]) COPY_OUT(out[0:LARGE])
  if (out[9] != 40) exit(1);
  free(in), free(scratch), free(out);
}

static void both_sides_compute_alike(void) {
  double *in = counted(LARGE), *both = counted(LARGE), *out = counted(LARGE);
  COPY_IN(in[0:LARGE], both[0:LARGE], out[0:LARGE])
  twice(both, in, LARGE);
  for (int i = 0; i < LARGE; i++) both[i] = 2 * in[i];
  twice(out, both, LARGE);
  DELETE(in[0:LARGE], both[0:LARGE], out[0:LARGE])
  free(in), free(both), free(out);
}

static void host_owns_one_half_and_restores_the_other(void) {
  double *in = counted(LARGE), *out = counted(LARGE);
  COPY_IN(in[0:LARGE], out[0:LARGE])
  for (int i = LARGE / 2; i < LARGE; i++) in[i] = -in[i];
  twice(out, in, LARGE / 2);
  for (int i = LARGE / 2; i < LARGE * 3 / 4; i++) in[i] = -in[i];
  twice(out, in, LARGE * 3 / 4);
  COPY_OUT(in[0:LARGE], out[0:LARGE])
  free(in), free(out);
}

CASE(copies_differ_harmlessly) {
  each_side_fills_the_scratch_first(), both_sides_compute_alike(), host_owns_one_half_and_restores_the_other();
}
