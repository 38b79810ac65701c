// The host stores a pointer in a __managed__ variable with no call, so an unchecked kernel may reach any block.
// build: nvcc -g -O1 -lineinfo -arch=sm_90
// options: --kernels --kernel-exclude unchecked_*
// unchecked(written_through_it): unchecked_fill
#include "device_block.h"

__managed__ int *target;
__global__ void unchecked_fill(int value) { *target = value; }
__global__ void twice(int *p) { *p *= 2; }

CASE(written_through_it) {
  Block<int> out(1, UNWRITTEN);
  target = out.p;
  unchecked_fill<<<1, 1>>>(1);
  twice<<<1, 1>>>(out.p);
}
