// Races with OpenMP's target regions that have `nowait`. With no GPU, GCC runs one when the program waits.
// build: gcc -g -O1 -fopenmp -foffload=disable
#include "case.h"

enum { N = 4096, HALF = N / 2 };
static double a[N];

static NOINLINE void compute(int first, int end, double value) {
#pragma omp target teams distribute parallel for nowait depend(out : a[first])
  for (int i = first; i < end; i++) a[i] = value;
}

static void begin(void) {
#pragma omp target enter data map(to : a)
}

static void end(void) {
#pragma omp taskwait
#pragma omp target exit data map(delete : a)
  if (!a[0]) exit(9);
}

CASE(fetched_without_a_wait) {
  begin();
  compute(0, N, 0.1);
#pragma omp target update from(a) // expect(fetched_without_a_wait): stream-race hint~taskwait
  end();
}

CASE(copied_out_without_a_wait) {
  begin();
  compute(0, N, 0.1);
#pragma omp target exit data map(from : a) nowait // expect(copied_out_without_a_wait): stream-race
#pragma omp taskwait
}

CASE(each_way_to_wait) {
  begin();
  compute(0, N, 0.1);
#pragma omp taskwait
#pragma omp target update from(a)
  compute(0, N, 0.2);
#pragma omp target update from(a) depend(in : a[0])
  compute(0, N, 0.3);
#pragma omp taskwait depend(in : a[0])
#pragma omp target update from(a)
#pragma omp taskgroup
  compute(0, N, 0.4);
#pragma omp target update from(a)
  compute(0, N, 0.5);
#pragma omp barrier
#pragma omp target update from(a)
  compute(0, N, 0.6);
  compute(0, N, 0.7);
#pragma omp task depend(in : a[0]) depend(out : a[1])
  a[0] += 1;
#pragma omp target update from(a) nowait depend(in : a[1])
  end();
}

CASE(other_half_is_fetched) {
  begin();
  compute(0, HALF, 0.1);
#pragma omp target update from(a[HALF:HALF])
  end();
}

CASE(in_a_parallel_region) { // unchecked(in_a_parallel_region): `nowait` is followed only
  begin();
#pragma omp parallel num_threads(2)
#pragma omp single
  compute(0, N, 0.1);
#pragma omp target update from(a)
  end();
}
