// Moves three arrays of different sizes for ten steps, with OpenACC or OpenMP. Only `field` changes.
#include <stdlib.h>

enum { STEPS = 10 };

int main(void) {
  double *table = calloc(1000, 8), *field = calloc(2000, 8), *source = calloc(3000, 8);
#ifdef _OPENACC
#pragma acc data copyin(table [0:1000]) copy(field [0:2000]) // acc region
  for (int step = 0; step < STEPS; step++) {
#pragma acc update device(table [0:1000])                                       // acc send
#pragma acc parallel loop copy(table [0:1000], field [0:2000], source [0:3000]) // acc compute
    for (int i = 0; i < 1000; i++) field[i] += 1 + table[i] + source[i];
#pragma acc update self(field [0:2000]) // acc fetch
  }
#else
#pragma omp target data map(to : table [0:1000]) map(field [0:2000])             // omp region
  for (int step = 0; step < STEPS; step++) {
#pragma omp target update to(table [0:1000])                                     // omp send
#pragma omp target map(tofrom : table [0:1000], field [0:2000], source [0:3000]) // omp compute
    for (int i = 0; i < 1000; i++) field[i] += 1 + table[i] + source[i];
#pragma omp target update from(field [0:2000])                                   // omp fetch
  }
#endif
  free(table), free(field), free(source);
}
