// build: gcc -g -O1 -fopenmp -foffload=disable -w {flags}
#include "case.h"

// GCC 12 lacks `device(ancestor: 1)`. With no device, later releases make the same call for it as this does.
static int set_from_device(int goes_back_to_host) {
  static int result;
#pragma omp target map(to : result)
  if (goes_back_to_host) { // NOLINT(bugprone-branch-clone): the directives differ
#pragma omp target if (0) map(always, to : result) // unchecked(host_is_called_back): back to the host
    result = 2;
  } else {
    result = 2;
  }
  return result; // expect(device_keeps_its_result): missing-update
}

CASE(host_is_called_back) { printf("%d\n", set_from_device(1)); }
CASE(device_keeps_its_result) { printf("%d\n", set_from_device(0)); }
