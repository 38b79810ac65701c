// A pretended device answers to any number but the host's.
// build: gcc -g -O1 -fopenmp -foffload=disable
// options: --pretend-device
#include "case.h"
#include <omp.h>

static void forget_to_unmap(int device) {
  omp_set_default_device(device);
  double *halo = calloc(1000, sizeof *halo);
#pragma omp target enter data map(to : halo[0:1000]) // expect(rank_1): stale-mapping expect(rank_3): stale-mapping
  free(halo);
}

CASE(rank_1) { forget_to_unmap(1); }
CASE(rank_3) { forget_to_unmap(3); }

CASE(host_maps_nothing) {
  omp_target_free(omp_target_alloc(8, 0), 0);
  forget_to_unmap(omp_get_initial_device());
}

CASE(routines_take_the_number) {
  double *halo = calloc(1000, sizeof *halo);
  void *block = omp_target_alloc(8000, 3);
  if (!block || omp_target_memcpy(block, halo, 8000, 0, 0, 3, omp_get_initial_device())) exit(3);
  omp_target_free(block, 3);
#pragma omp target enter data map(to : halo[0:1000]) device(3)
  if (!omp_target_is_present(halo, 3) || omp_target_is_present(halo, 0)) exit(4);
#pragma omp target exit data map(release : halo[0:1000]) device(3)
  free(halo);
}
