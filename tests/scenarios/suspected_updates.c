// Missing updates that show with no rebuild, and correct programs whose memory changes in much the same way.
// build: gcc -g -O1 -fopenacc -foffload=disable
// build: gcc -g -O1 -fopenmp -foffload=disable
#include "case.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef _OPENACC
#define COPY_IN(...) PRAGMA(acc enter data copyin(__VA_ARGS__))
#define CREATE(...) PRAGMA(acc enter data create(__VA_ARGS__))
#define COPY_OUT(...) PRAGMA(acc exit data copyout(__VA_ARGS__))
#define DELETE(...) PRAGMA(acc exit data delete(__VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(acc update device(__VA_ARGS__))
#define LOOP(...) PRAGMA(acc parallel loop copy(__VA_ARGS__))
#else
#define COPY_IN(...) PRAGMA(omp target enter data map(to : __VA_ARGS__))
#define CREATE(...) PRAGMA(omp target enter data map(alloc : __VA_ARGS__))
#define COPY_OUT(...) PRAGMA(omp target exit data map(from : __VA_ARGS__))
#define DELETE(...) PRAGMA(omp target exit data map(delete : __VA_ARGS__))
#define TO_DEVICE(...) PRAGMA(omp target update to(__VA_ARGS__))
#define LOOP(...) PRAGMA(omp target map(tofrom : __VA_ARGS__))
#endif

enum { N = 10000 };
static double in[N], out[N], other[N];

NOINLINE static void fill(double *v, int count, double value) {
  for (int i = 0; i < count; i++) v[i] = value + i;
}

NOINLINE static void twice(double *to, const double *from, int count) {
  LOOP(to[0:count], from[0:count]) // expect(input_never_sent): missing-update severity=warning hint~flags expect(filled_after_it_was_created): missing-update severity=warning expect(input_changed_late_in_a_long_run): missing-update severity=warning expect(input_mapped_to_the_end): missing-update severity=warning
  for (int i = 0; i < count; i++) to[i] = 2 * from[i];
}

CASE(input_never_sent) {
  COPY_IN(in) // relate(input_never_sent): mapped
  for (int step = 1; step < 4; step++) {
    twice(out, in, N);
    fill(in, N, step);
  }
  DELETE(in)
}

CASE(input_sent) {
  COPY_IN(in)
  for (int step = 1; step < 4; step++) {
    fill(in, N, step);
    TO_DEVICE(in)
    twice(out, in, N);
  }
  DELETE(in)
}

CASE(filled_after_it_was_created) {
  CREATE(in)
  fill(in, N, 1);
  twice(out, in, N);
  DELETE(in)
}

CASE(input_mapped_to_the_end) {
  COPY_IN(in)
  fill(in, N, 1);
  twice(out, in, N);
}

CASE(input_changed_late_in_a_long_run) {
  COPY_IN(in)
  for (int step = 0; step < 20000; step++) {
    twice(out, in, 1);
    if (step == 16400) fill(in, N, 1);
  }
  DELETE(in)
}

CASE(changed_after_its_last_use) {
  COPY_IN(in)
  twice(out, in, N);
  fill(in, N, 1);
  twice(out, other, N);
  DELETE(in)
}

CASE(next_input_is_prepared_early) {
  COPY_IN(in)
  fill(in, N, 1);
  twice(out, in, N);
  TO_DEVICE(in)
  twice(out, in, N);
  DELETE(in)
}

CASE(host_has_a_half_of_its_own) {
  COPY_IN(in)
  fill(in + N / 2, N / 2, 1);
  twice(out, in, N / 2);
  DELETE(in)
}

CASE(both_sides_use_one_scratch_array) {
  fill(in, N, 1);
  CREATE(other)
  for (int step = 0; step < 3000; step++) {
    fill(other, N, step);
    twice(other, in, 100);
    twice(out, other, 100);
  }
  DELETE(other)
}

CASE(result_discarded_and_sent_again) {
  fill(in, N, 1);
  COPY_IN(other) // relate(result_discarded_and_sent_again): mapped
  twice(other, in, N);
  DELETE(other)  // relate(result_discarded_and_sent_again): discarded
  COPY_IN(other) // expect(result_discarded_and_sent_again): missing-update severity=warning message~discarded
  twice(out, other, N);
  DELETE(other)
}

CASE(result_fetched_and_sent_again) {
  fill(in, N, 1);
  COPY_IN(other)
  twice(other, in, N);
  COPY_OUT(other)
  COPY_IN(other)
  twice(out, other, N);
  DELETE(other)
}

CASE(result_replaced_by_new_input) {
  fill(in, N, 1);
  COPY_IN(other)
  twice(other, in, N);
  fill(other, N, 7);
  DELETE(other)
  COPY_IN(other)
  DELETE(other)
}

NOINLINE static void work_in_place(void) {
  COPY_IN(in)
  twice(in, in, N);
  DELETE(in)
}

CASE(input_is_restored_for_each_run) {
  fill(in, N, 1);
  work_in_place();
  for (int run = 0; run < 3; run++) work_in_place();
}
