// Sections that do not fit their allocation, copyouts that copy nothing, and uses after acc_shutdown.
// build: gcc -g -O1 -fopenacc -foffload=disable
// options: --pretend-device
#include "case.h"
#include <openacc.h>

CASE(bytes_given_for_elements) {
  int n = 1000;
  double *v = calloc(n, sizeof *v);
#pragma acc parallel loop copy(v[0:n * sizeof *v]) // expect(bytes_given_for_elements): out-of-bounds bytes=64000 variables=['v']
  for (int i = 0; i < n; i++) v[i] = i;
  free(v); // relate(bytes_given_for_elements): freed
}

CASE(last_given_for_length) {
  double *v = calloc(1000, 8);
#pragma acc enter data copyin(v[500:1000]) // expect(last_given_for_length): out-of-bounds message~4000
#pragma acc exit data delete(v[500:1000])
  free(v);
}

CASE(section_ends_with_its_allocation) {
  double *v = calloc(1000, 8);
#pragma acc parallel loop copy(v[500:500])
  for (int i = 500; i < 1000; i++) v[i] = i;
  free(v);
}

CASE(routine_given_too_many_bytes) {
  double *v = calloc(1000, 8);
  acc_copyin(v, 8000);
  acc_delete(v, 8000);
  acc_copyin(v, 9000); // expect(routine_given_too_many_bytes): out-of-bounds hint~bytes
  acc_delete(v, 9000);
  free(v);
}

CASE(section_overlaps_its_neighbour) {
  double *a = calloc(10000, 8), *b = calloc(10000, 8);
  acc_copyin(a, 120000); // expect(section_overlaps_its_neighbour): out-of-bounds
  acc_copyin(b, 80000);  // relate(section_overlaps_its_neighbour): overlapped
  free(b);
  acc_delete(a, 120000);
  free(a);
}

CASE(allocation_shrinks_after_it_was_mapped) {
  double *v = calloc(1000, 8);
  acc_copyin(v, 8000);
  acc_delete(v, 8000);
  v = realloc(v, 800);
  acc_copyin(v, 800);
  acc_delete(v, 800);
  free(v);
}

CASE(smaller_allocation_takes_the_address) {
  for (size_t bytes = 80000; bytes >= 10000; bytes /= 2) {
    void *v = malloc(bytes);
    acc_create(v, bytes);
    acc_delete(v, bytes);
    free(v);
  }
}

static double *result_with_two_references(void) {
  double *v = calloc(1000, 8);
#pragma acc enter data copyin(v[0:1000])
#pragma acc enter data copyin(v[0:1000]) // relate(copyout_only_lowers_the_count): mapped-again
#pragma acc parallel loop present(v[0:1000])
  for (int i = 0; i < 1000; i++) v[i] = i;
  return v;
}

CASE(copyout_only_lowers_the_count) {
  double *v = result_with_two_references();
#pragma acc exit data copyout(v[0:1000]) // expect(copyout_only_lowers_the_count): missing-update severity=warning
#pragma acc exit data delete(v[0:1000])  // relate(copyout_only_lowers_the_count): discarded
  free(v);
}

CASE(routine_only_lowers_the_count) {
  double *v = calloc(1000, 8);
#pragma acc data copyin(v[0:1000])
  {
    acc_copyin(v, 8000);
#pragma acc parallel loop present(v[0:1000])
    for (int i = 0; i < 1000; i++) v[i] = i;
    acc_copyout(v, 8000); // expect(routine_only_lowers_the_count): missing-update severity=warning
  }
  free(v);
}

CASE(unused_result_was_created_for_the_device) {
  double *v = calloc(1000, 8);
#pragma acc data create(v[0:1000])
  {
    acc_create(v, 8000);
#pragma acc parallel loop present(v[0:1000])
    for (int i = 0; i < 1000; i++) v[i] = i;
    acc_copyout(v, 8000);
  }
  free(v);
}

CASE(last_reference_copies_out) {
  double *v = result_with_two_references();
  acc_copyout(v, 8000);
  acc_copyout(v, 8000);
  free(v);
}

CASE(copyout_finalizes) {
  double *v = result_with_two_references();
#pragma acc exit data copyout(v[0:1000]) finalize
  free(v);
}

CASE(updated_before_the_copyout) {
  double *v = result_with_two_references();
#pragma acc update self(v[0:1000])
  acc_copyout(v, 8000);
  acc_delete(v, 8000);
  free(v);
}

CASE(updated_after_the_copyout) {
  double *v = result_with_two_references();
  acc_copyout(v, 8000);
  acc_update_self(v, 8000);
  acc_delete(v, 8000);
  free(v);
}

CASE(result_is_used_on_the_device) {
  double *v = result_with_two_references(), sum = 0;
  acc_copyout(v, 8000);
#pragma acc parallel loop present(v[0:1000]) reduction(+ : sum)
  for (int i = 0; i < 1000; i++) sum += v[i];
  acc_delete(v, 8000);
  free(v);
}

CASE(used_after_shutdown) {
  double *v = calloc(1000, 8);
#pragma acc enter data copyin(v[0:1000]) // relate(used_after_shutdown): mapped
  acc_shutdown(acc_device_nvidia);       // relate(used_after_shutdown): shut-down
#pragma acc update self(v[0:1000])       // expect(used_after_shutdown): absent-mapping message~acc_shutdown
  free(v);
}

static int table[3];
CASE(mapped_again_after_shutdown) {
#pragma acc enter data copyin(table)
  acc_shutdown(acc_device_nvidia);
#pragma acc enter data copyin(table)
#pragma acc update self(table)
#pragma acc exit data delete(table)
}
