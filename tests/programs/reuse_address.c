// Leaves a stale OpenMP mapping, then maps a new array at the same address and reads it on the device.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>

static uintptr_t first;

// Its variable lies at the same address each time.
__attribute__((noinline)) static void run(double value) {
  double values[100] = {value}, seen = 0;
  if (first)
    printf("%s %s ", first == (uintptr_t)values ? "reused" : "moved",
           omp_target_is_present(values, 0) ? "present" : "absent");
    // clang-format off
#pragma omp target enter data map(to : values)
#pragma omp target map(from : seen)
  seen = values[0];
  // clang-format on
  if (first) printf("%g\n", seen);
  first = (uintptr_t)values;
}

int main(void) {
  run(1);
  run(2);
}
