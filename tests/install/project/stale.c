// The host reads a result that was left on the device.
#include <stdio.h>

int main(void) {
  int values[4] = {1, 2, 3, 4};
#pragma acc parallel loop copyin(values)
  for (int i = 0; i < 4; i++) values[i] *= 2;
  printf("%d\n", values[2]);
  return 0;
}
