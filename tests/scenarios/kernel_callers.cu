// build: nvcc -g -O3 -lineinfo -arch=sm_90
// build: nvcc -g -G -arch=sm_90
// build: nvcc -g -O3 -lineinfo -arch=sm_90 -rdc=true
// options: --kernels
// Faults in called functions.
#include "device_block.h"

#include <cuda/std/array>

__device__ __noinline__ int put(int *values, int index) {
  return values[index] = 1; // expect(through_an_inlined_caller): out-of-bounds expect(through_a_pointer): out-of-bounds expect(in_a_recursion): out-of-bounds expect(before_other_calls): out-of-bounds
}
__device__ inline int put_next(int *values, int index) {
  return put(values, index + 1); // frame(through_an_inlined_caller): 1
}
__global__ void put_three(int *values, int first, int second, int third) {
  put(values, first + threadIdx.x); // frame(before_other_calls): 1
  put(values, second + threadIdx.x);
  put_next(values, third + threadIdx.x); // frame(through_an_inlined_caller): 2
}
static void all_calls_in_range() { Block<int> values(65); put_three<<<1, 64>>>(values.p, 0, 1, 0); }
CASE(before_other_calls) { Block<int> values(65); put_three<<<1, 64>>>(values.p, 2, 1, 0); }
CASE(through_an_inlined_caller) { Block<int> values(65); put_three<<<1, 64>>>(values.p, 0, 1, 1); }

__device__ __noinline__ int get(int *values, int index) { return values[index]; }
__device__ int (*actions[])(int *, int) = {get, put};
__global__ void act(int *values, int which, int index) {
  values[0] = actions[which](values, index); // frame(through_a_pointer): 1
}
static void pointer_in_range() { Block<int> values(8); act<<<1, 1>>>(values.p, 1, 7); }
CASE(through_a_pointer) { Block<int> values(8); act<<<1, 1>>>(values.p, 1, 8); }

__device__ __noinline__ int descend(int *values, int index, int levels) {
  if (levels == 0) return put(values, index); // frame(in_a_recursion): 1
  int below = descend(values, index + 1, levels - 1); // frame(in_a_recursion): 2
  return values[0] = below ^ levels;
}
__global__ void start_descent(int *values, int levels) {
  descend(values, 0, levels); // frame(in_a_recursion): 3
}
static void recursion_in_range() { Block<int> values(6); start_descent<<<1, 1>>>(values.p, 5); }
CASE(in_a_recursion) { Block<int> values(6); start_descent<<<1, 1>>>(values.p, 6); }

// With -G the header's functions are called, and the finding is still at the line that calls them.
__global__ void fill_both(int *first, int *second, int count) {
  cuda::std::fill_n(first, count, 1);
  cuda::std::fill_n(second, count, 2); // expect(in_a_header): out-of-bounds
}
static void header_in_range() { Block<int> first(8), second(8); fill_both<<<1, 1>>>(first.p, second.p, 8); }
CASE(in_a_header) { Block<int> first(8), second(7); fill_both<<<1, 1>>>(first.p, second.p, 8); }

// Starting CUDA takes longer than any of these, so the correct ones share a process.
CASE(all_in_range) {
  all_calls_in_range();
  pointer_in_range();
  recursion_in_range();
  header_in_range();
}
