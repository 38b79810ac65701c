// A seeded random sequence of legal mapping operations. After each it asks the runtime what is present, and
// it prints a digest of the answers. It builds with OpenACC or with OpenMP. usage: random_mappings SEED
#include <stdio.h>
#include <stdlib.h>

#ifdef _OPENACC
#include <openacc.h>
#define IS_PRESENT(pointer) acc_is_present(pointer, sizeof *(pointer))
#else
#include <omp.h>
#define IS_PRESENT(pointer) omp_target_is_present(pointer, omp_get_default_device())
#endif

enum { ARRAYS = 4, LENGTH = 16, STEPS = 300 };
static double *arrays[ARRAYS];
static unsigned long state, digest, presents;

static int below(int limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (int)(state >> 33) % limit;
}

static void ask(void) {
  for (int i = 0; i < ARRAYS * 2; i++) {
    int present = IS_PRESENT(arrays[i / 2] + (long)(i % 2) * (LENGTH / 2)) != 0;
    digest = digest * 31 + present, presents += present;
  }
}

// A half of an array is mapped whole; once it is present, any part of it may be named.
static void step(int depth) {
  double *v = arrays[below(ARRAYS)] + (long)below(2) * (LENGTH / 2);
  int n = LENGTH / 2, choice = below(depth < 3 ? 9 : 7);
  if (IS_PRESENT(v) && below(2)) v += below(4), n = 1 + below(4);
    // clang-format off
#ifdef _OPENACC
  if (choice == 0) acc_copyin(v, n * sizeof *v);
  if (choice == 1) {
#pragma acc enter data create(v[0:n])
  }
  if (choice == 2) acc_delete(v, n * sizeof *v);
  if (choice == 3 || choice == 4) {
#pragma acc exit data copyout(v[0:n])
  }
  if (choice == 5) {
#pragma acc exit data delete(v[0:n]) finalize
  }
  if (choice == 6) {
#pragma acc serial copy(v[0:n])
    v[0]++;
  }
  if (choice == 7) {
#pragma acc data copy(v[0:n])
    for (int i = 0; i < 3; i++) ask(), step(depth + 1);
  }
  if (choice == 8 && IS_PRESENT(v)) {
#pragma acc data present(v[0:n])
    for (int i = 0; i < 3; i++) ask(), step(depth + 1);
  }
#else
  if (choice <= 1) {
#pragma omp target enter data map(to : v[0:n])
  }
  if (choice == 2 && !depth) {
#pragma omp target exit data map(release : v[0:n])
  }
  if ((choice == 3 || choice == 4) && !depth) {
#pragma omp target exit data map(from : v[0:n])
  }
  if (choice == 5 && !depth) {
#pragma omp target exit data map(delete : v[0:n])
  }
  if (choice == 6) {
#pragma omp target map(always, tofrom : v[0:n])
    v[0]++;
  }
  if (choice == 7) {
#pragma omp target data map(tofrom : v[0:n])
    for (int i = 0; i < 3; i++) ask(), step(depth + 1);
  }
#endif
  // clang-format on
  ask();
}

int main(int argc, char **argv) {
  state = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
  for (int i = 0; i < ARRAYS; i++) arrays[i] = calloc(LENGTH, sizeof(double));
  for (int i = 0; i < STEPS; i++) step(0);
  printf("%lx %lu\n", digest, presents);
}
