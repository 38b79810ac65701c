// Sections that do not fit their allocation, and maps that copy nothing back.
// build: clang-19 -g -O0 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wl,-rpath,/usr/lib/llvm-19/lib
// build: gcc -g -O1 -fopenmp -foffload=disable
#include "case.h"

CASE(last_given_for_length) {
  double *v = calloc(1000, 8);
#pragma omp target enter data map(alloc : v[500:1000]) // expect(last_given_for_length): out-of-bounds
#pragma omp target exit data map(release : v[500:1000])
  free(v);
}

CASE(section_ends_with_its_allocation) {
  double *v = calloc(1000, 8);
#pragma omp target enter data map(alloc : v[500:500])
#pragma omp target exit data map(release : v[500:500])
  free(v);
}

static double *result_with_two_references(void) {
  double *v = calloc(1000, 8);
#pragma omp target enter data map(to : v[0:1000])
#pragma omp target enter data map(to : v[0:1000])
#pragma omp target
  for (int i = 0; i < 1000; i++) v[i] = i;
  return v;
}

CASE(from_only_lowers_the_count) {
  double *v = result_with_two_references();
#pragma omp target exit data map(from : v[0:1000]) // expect(from_only_lowers_the_count): missing-update severity=warning
#pragma omp target exit data map(release : v[0:1000])
  free(v);
}

CASE(always_copies) {
  double *v = result_with_two_references();
#pragma omp target exit data map(always, from : v[0:1000])
#pragma omp target exit data map(release : v[0:1000])
  free(v);
}

CASE(region_inside_a_mapping) {
  double *v = calloc(1000, 8);
#pragma omp target enter data map(alloc : v[0:1000])
#pragma omp target data map(from : v[0:1000])
#pragma omp target
  for (int i = 0; i < 1000; i++) v[i] = i;
#pragma omp target exit data map(release : v[0:1000])
  free(v);
}
