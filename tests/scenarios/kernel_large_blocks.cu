// Machine code skips the shadow of large blocks that are known to be usable and written. That must hide no fault.
// build: nvcc -g -O2 -lineinfo -gencode arch=compute_90,code=sm_90
// options: --kernels
#include "device_block.h"

const long COUNT = 4 << 20, NONE = -1;

__global__ void fill(int *p, long left_out) {
  long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i != left_out) p[i] = 1;
}

__global__ void count_ones(int *ones, const int *p, long left_out) {
  long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i != left_out && p[i] == 1) atomicAdd(ones, 1); // expect(faulty): uninitialized-read
}

__global__ void store_at(int *p, long i) {
  p[i] = 1; // expect(faulty): out-of-bounds
}

__global__ void store_late(int *p, long i) {
  p[i] = 2; // expect(faulty): use-after-free
}

// Each launch may bring a survey of the block.
static void use_often(int *p, long left_out) {
  Block<int> ones(1);
  fill<<<COUNT / 256, 256>>>(p, left_out);
  for (int i = 0; i < 4; i++) count_ones<<<COUNT / 256, 256>>>(ones.p, p, left_out);
  MUST(ones.read()[0] == 4 * (COUNT - (left_out != NONE)));
}

// unchecked(correct): were checked as machine code, because its image has no PTX
CASE(correct) {
  for (int round = 0; round < 20; round++) { // enough for freed addresses to come back
    int *p;
    OK(round % 2 ? cudaMallocAsync(&p, COUNT * sizeof(int), 0) : cudaMalloc(&p, COUNT * sizeof(int)));
    use_often(p, NONE);
    store_at<<<1, 1>>>(p, COUNT - 1);
    OK(round % 2 ? cudaFreeAsync(p, 0) : cudaFree(p));
  }
}

CASE(faulty) {
  Block<int> ones(1), holed(COUNT, UNWRITTEN);
  use_often(holed.p, COUNT / 2);
  count_ones<<<COUNT / 256, 256>>>(ones.p, holed.p, NONE);

  int *p;
  OK(cudaMalloc(&p, COUNT * sizeof(int)));
  use_often(p, NONE);
  store_at<<<1, 1>>>(p, COUNT);
  OK(cudaFree(p));
  store_late<<<1, 1>>>(p, COUNT / 2);
}
