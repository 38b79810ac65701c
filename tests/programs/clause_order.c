// Ten directives that each copy three arrays of different sizes.
#include <stdlib.h>

int main(void) {
  double *a = (double *)calloc(10, 8), b[20] = {0}, *c = (double *)calloc(30, 8);
#pragma acc enter data copyin(a [0:10], b) copyin(c [0:30])
#pragma acc update self(c [0:30]) host(a[:10], b)
#pragma acc exit data copyout(b, a [0:10], c [0:30])
#pragma acc parallel copy(a [0:10], b, c [0:30])
  a[0] = b[0] + c[0];
#pragma acc parallel loop copyin(a [0:10], b) copyout(c [0:30])
  for (int i = 0; i < 10; i++) c[i] = a[i] + b[i];
#pragma omp target enter data map(to : a [0:10], b) map(always, to : c [0:30]) device(0)
#pragma omp target update from(a [0:10], b, c [0:30])
#pragma omp target exit data map(from : a [0:10], b, c [0:30])
#pragma omp target map(a [0:10], b, c [0:30])
  a[0] = b[0] + c[0];
#pragma omp target teams distribute parallel for map(tofrom : a [0:10], b, c [0:30])
  for (int i = 0; i < 10; i++) c[i] = a[i] + b[i];
  free(a), free(c);
}
