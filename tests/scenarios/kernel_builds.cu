// The same kernels, however they were built.
// build: nvcc -g -G -arch=sm_90
// build: nvcc -g -O2 -lineinfo -arch=compute_75 -cudart shared
// build: nvcc -g -O2 -lineinfo -arch=sm_90a -Xfatbin -compress-all --compress-mode=speed
// options: --kernels
#include "device_block.h"

#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

__device__ __noinline__ int block_sum(int value) {
  __shared__ int total;
  if (!threadIdx.x) total = 0;
  __syncthreads();
  atomicAdd(&total, value);
  __syncthreads();
  return total;
}

__global__ void sum(int *out, const int *in) {
  int value = in[threadIdx.x]; // expect(past_the_end): out-of-bounds expect(never_written): uninitialized-read
  out[threadIdx.x] = block_sum(value + 1);
}
CASE(in_range) { Block<int> in(64), out(64, UNWRITTEN); sum<<<1, 64>>>(out.p, in.p); MUST(out.read()[63] == 64); }
CASE(past_the_end) { Block<int> in(63), out(64); sum<<<1, 64>>>(out.p, in.p); }
CASE(never_written) { Block<int> in(64, UNWRITTEN), out(64); sum<<<1, 64>>>(out.p, in.p); }

CASE(thrust_sort_and_scan) {
  std::vector<int> host(1 << 16);
  for (size_t i = 0; i < host.size(); i++) host[i] = i * 7 % 4;
  thrust::device_vector<int> values(host.begin(), host.end());
  thrust::sort(values.begin(), values.end());
  thrust::inclusive_scan(values.begin(), values.end(), values.begin());
  MUST(values[(1 << 15) - 1] == 1 << 14 && values.back() == 6 << 14);
}

// The fault is inside Thrust's own kernel, so the user's line is the call.
CASE(thrust_given_too_long_a_range) {
  Block<int> a(100);
  thrust::fill(thrust::device, a.p, a.p + 101, 1); // expect(thrust_given_too_long_a_range): out-of-bounds
}
