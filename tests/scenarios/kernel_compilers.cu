// What compilers do to a program must neither raise an alarm nor be changed by the checks.
// build: nvcc -g -O2 -lineinfo -arch=sm_90
// options: --kernels
#include "device_block.h"

#include <cmath>
#include <cooperative_groups.h>
#include <cuda/atomic>

__global__ void add_three(float *out, const float *in) {
  extern __shared__ float staged[];
  in = (const float *)__builtin_assume_aligned(in, 16);
  staged[threadIdx.x] = in[0] + in[1] + in[2]; // expect(widened_load_past_the_end): out-of-bounds
  __syncthreads();
  *out = staged[0] + staged[1] + staged[2];
}
CASE(three_floats_loaded_as_four) {
  Block<float> out(1), in(3);
  float values[] = {1, 2, 4};
  OK(cudaMemcpy(in.p, values, sizeof values, cudaMemcpyHostToDevice));
  add_three<<<1, 3, 12>>>(out.p, in.p);
  MUST(out.read()[0] == 21);
}
CASE(widened_load_past_the_end) { Block<float> out(1), in(2); add_three<<<1, 3, 12>>>(out.p, in.p); }

__global__ void count_in_bytes(unsigned char *p) {
  cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(p[threadIdx.x]).fetch_add(1); // expect(byte_updated_in_the_next_word): out-of-bounds
}
CASE(last_byte_updated_through_its_word) { Block<unsigned char> a(10); count_in_bytes<<<1, 10>>>(a.p); MUST(a.read()[9] == 1); }
CASE(byte_updated_in_the_next_word) { Block<unsigned char> a(10); count_in_bytes<<<1, 13>>>(a.p); }

__global__ void product_less_entry(float *p, const int *index) {
  float product = p[0] * p[1];
  p[3] = product - p[2 + *index];
}
CASE(product_stays_fused) {
  Block<float> a(4);
  Block<int> index(1);
  float values[] = {1 + 0x1p-13f, 1 - 0x1p-13f, 1};
  OK(cudaMemcpy(a.p, values, sizeof values, cudaMemcpyHostToDevice));
  product_less_entry<<<1, 1>>>(a.p, index.p);
  MUST(a.read()[3] == -0x1p-26f); // it is 0 if the product is rounded first
}

extern "C" __global__ void work(int *p) { *p += 1; }
CASE(kernel_with_a_common_name) { Block<int> a(1); work<<<1, 1>>>(a.p); MUST(a.read()[0] == 1); }

__global__ void __launch_bounds__(256) bounded_grid(float *a, float *b, float *c, int n) {
  auto grid = cooperative_groups::this_grid();
  int i = grid.thread_rank();
  a[i] = b[i] + c[i] * c[i + 1] + b[i + 1] + 1;
  grid.sync();
  b[i] = a[n - 1 - i];
}
CASE(full_cooperative_grid_with_launch_bounds) {
  int processors, threads;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0);
  int n = processors * threads;
  Block<float> a(n), b(n + 1), c(n + 1);
  void *arguments[] = {&a.p, &b.p, &c.p, &n};
  OK(cudaLaunchCooperativeKernel((void *)bounded_grid, n / 256, 256, arguments));
  MUST(b.read()[0] == 1);
}

struct Node { int left, right, value; };
__device__ __noinline__ int sum_of(const Node *nodes, int i) {
  return i < 0 ? 0 : nodes[i].value + sum_of(nodes, nodes[i].left) * 3 + sum_of(nodes, nodes[i].right);
}
__global__ void sum_tree(int *out, const Node *nodes) { *out = sum_of(nodes, 0); }
CASE(recursion_that_nearly_fills_the_stack) {
  enum { DEPTH = 19 };
  Block<Node> nodes(DEPTH);
  Block<int> out(1);
  Node chain[DEPTH];
  for (int i = 0; i < DEPTH; i++) chain[i] = {i + 1 < DEPTH ? i + 1 : -1, -1, i + 1 == DEPTH};
  OK(cudaMemcpy(nodes.p, chain, sizeof chain, cudaMemcpyHostToDevice));
  for (int i = 0; i < 2; i++) sum_tree<<<1, 1>>>(out.p, nodes.p);
  MUST(out.read()[0] == std::pow(3, DEPTH - 1));
}

__device__ __noinline__ void store_both(float *out, float squared, float copied) {
  out[0] = squared * squared;
  out[1] = copied;
}
__global__ void pass_on(float *out, const float *squared, const float *copied) {
  float first = *squared; // expect(unwritten_argument_is_used): uninitialized-read
  store_both(out, first, *copied);
}
CASE(unwritten_argument_is_only_stored) { Block<float> out(2), a(1), b(1, UNWRITTEN); pass_on<<<1, 1>>>(out.p, a.p, b.p); }
CASE(unwritten_argument_is_used) { Block<float> out(2), a(1, UNWRITTEN), b(1); pass_on<<<1, 1>>>(out.p, a.p, b.p); }
