// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -O2 -lineinfo -arch=sm_90 -rdc=true
// options: --kernels
#include "device_block.h"

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

template <class T> __global__ void store_at(T *p, long i) {
  p[i] = T{1}; // expect(one_byte_past): out-of-bounds message~offset count=1 expect(short_half_in): out-of-bounds expect(into_the_next_block): out-of-bounds expect(before_the_first_block): out-of-bounds message~before expect(past_a_large_block): out-of-bounds expect(past_managed): out-of-bounds resource=managed-memory expect(past_pinned): out-of-bounds resource=pinned-memory expect(past_pitched): out-of-bounds expect(past_pool_block): out-of-bounds expect(null_pointer): out-of-bounds message~0x10 expect(wild_pointer): out-of-bounds expect(freed_then_reused): use-after-free expect(freed_in_stream_order): use-after-free expect(freed_managed): use-after-free expect(misaligned): misaligned-access expect(in_a_captured_graph): out-of-bounds count=2 expect(in_a_built_graph): out-of-bounds expect(after_a_reset): out-of-bounds expect(never_waited_for): out-of-bounds expect(only_one_launch_is_at_fault): out-of-bounds
}

CASE(last_byte) {
  Block<char> a(101);
  store_at<<<1, 1>>>(a.p, 100);
  store_at<<<1, 1>>>(a.p, 0);
  MUST(a.read()[100] == 1 && a.read()[0] == 1);
}
CASE(one_byte_past) {
  char *p;
  cudaMalloc(&p, 101); // relate(one_byte_past): acquired
  store_at<<<1, 1>>>(p, 101); // relate(one_byte_past): launched
  cudaFree(p);
}
CASE(short_half_in) { Block<char> a(101); store_at<<<1, 1>>>((short *)a.p, 50); }
CASE(into_the_next_block) {
  Block<int> a(256), b(256);
  store_at<<<1, 1>>>(a.p, 256);
  MUST(b.read()[0] == 0);
}
CASE(before_the_first_block) { Block<int> a(256); store_at<<<1, 1>>>(a.p, -1); }
CASE(end_of_a_large_block) { Block<int> a(5 << 20); store_at<<<1, 1>>>(a.p, (5 << 20) - 1); MUST(a.read().back() == 1); }
CASE(past_a_large_block) { Block<int> a(4 << 20); store_at<<<1, 1>>>(a.p, (4 << 20) + 100000); }
CASE(past_managed) { int *p; cudaMallocManaged(&p, 400); store_at<<<1, 1>>>(p, 100); cudaFree(p); }
CASE(past_pinned) { int *p; cudaMallocHost(&p, 400); store_at<<<1, 1>>>(p, 100); cudaFreeHost(p); }
CASE(past_pitched) { char *p; size_t pitch; cudaMallocPitch(&p, &pitch, 100, 3); store_at<<<1, 1>>>(p, 3 * pitch); cudaFree(p); }
CASE(past_pool_block) { int *p; cudaMallocAsync(&p, 400, 0); store_at<<<1, 1>>>(p, 100); cudaFreeAsync(p, 0); }
CASE(null_pointer) { store_at<<<1, 1>>>((int *)nullptr, 4); OK(cudaDeviceSynchronize()); }
CASE(wild_pointer) {
  store_at<<<1, 1>>>((int *)0x7000deadb000, 0);
  MUST(cudaDeviceSynchronize() == cudaErrorIllegalAddress); // relate(wild_pointer): followed
}
CASE(misaligned) { Block<char> a(64); store_at<<<1, 1>>>((int *)(a.p + 2), 0); OK(cudaDeviceSynchronize()); }
CASE(only_one_launch_is_at_fault) {
  Block<int> a(8);
  store_at<<<1, 1>>>(a.p, 7);
  cudaDeviceSynchronize();
  store_at<<<1, 1>>>(a.p, 8); // relate(only_one_launch_is_at_fault): launched
  store_at<<<2, 1>>>(a.p, 7);
}
CASE(never_waited_for) {
  int *p;
  cudaMalloc(&p, 4); // expect(never_waited_for): leak
  store_at<<<1, 1>>>(p, 1);
}
CASE(after_a_reset) {
  { Block<int> a(8); store_at<<<1, 1>>>(a.p, 7); }
  OK(cudaDeviceReset());
  Block<int> b(8);
  store_at<<<1, 1>>>(b.p, 8);
}

CASE(freed_then_reused) {
  int *old;
  cudaMalloc(&old, 1024); // relate(freed_then_reused): acquired
  cudaFree(old); // relate(freed_then_reused): freed
  Block<int> same_size(256);
  store_at<<<1, 1>>>(old, 0);
  MUST(same_size.read()[0] == 0);
}
CASE(used_then_freed_in_stream_order) {
  for (int i = 0; i < 40; i++) { // more than the quarantine holds
    int *p;
    OK(cudaMallocAsync(&p, 8 << 20, 0));
    store_at<<<1, 1>>>(p, i);
    OK(cudaFreeAsync(p, 0));
  }
  OK(cudaDeviceSynchronize());
}
CASE(freed_in_stream_order) { int *p; cudaMallocAsync(&p, 400, 0); cudaFreeAsync(p, 0); store_at<<<1, 1>>>(p, 0); cudaDeviceSynchronize(); }
CASE(freed_managed) { int *p; cudaMallocManaged(&p, 8 << 20); cudaFree(p); store_at<<<1, 1>>>(p, 1 << 20); cudaDeviceSynchronize(); }
CASE(freed_twice) {
  int *p;
  cudaMalloc(&p, 4);
  cudaFree(p);
  MUST(cudaFree(p) == cudaErrorInvalidValue); // expect(freed_twice): bad-release
}
CASE(copies_are_still_refused) {
  int *gone, host[3] = {};
  Block<int> a(2);
  cudaMalloc(&gone, 4);
  cudaFree(gone);
  MUST(cudaMemcpy(gone, host, 4, cudaMemcpyHostToDevice)); // expect(copies_are_still_refused): use-after-free
  MUST(cudaMemcpy(a.p, host, 12, cudaMemcpyHostToDevice)); // expect(copies_are_still_refused): out-of-bounds
}
CASE(many_blocks_come_and_go) {
  for (int i = 0; i < 4500; i++) { Block<int> a(1 + i % 700); store_at<<<1, 1>>>(a.p, i % 700); }
}

static void launch_twice(cudaGraph_t graph) {
  cudaGraphExec_t exec;
  OK(cudaGraphInstantiate(&exec, graph, 0));
  for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(exec, 0));
  OK(cudaDeviceSynchronize());
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
}
CASE(in_a_captured_graph) {
  Block<int> a(8);
  cudaStream_t stream;
  cudaGraph_t graph;
  size_t nodes;
  cudaStreamCreate(&stream);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  store_at<<<1, 1, 0, stream>>>(a.p, 8); // relate(in_a_captured_graph): launched
  OK(cudaStreamEndCapture(stream, &graph));
  cudaGraphGetNodes(graph, nullptr, &nodes);
  MUST(nodes == 1);
  launch_twice(graph);
  cudaStreamDestroy(stream);
}
CASE(in_a_built_graph) {
  Block<int> a(8);
  long index = 8;
  void *arguments[] = {&a.p, &index};
  cudaKernelNodeParams parameters = {(void *)store_at<int>, 1, 1, 0, arguments, nullptr};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphCreate(&graph, 0);
  OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  launch_twice(graph);
}

__global__ void unguarded(float4 *out, const float4 *in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 value = in[i]; // expect(a_million_threads): out-of-bounds count=100000 expect(vector_half_in): out-of-bounds
  value.x += 1;
  out[i] = value; // expect(a_million_threads): out-of-bounds count=48576
}
CASE(a_million_threads) { Block<float4> out(1000000), in((1 << 20) - 100000); unguarded<<<4096, 256>>>(out.p, in.p); }
CASE(vector_half_in) { Block<float> out(8), in(6); unguarded<<<1, 2>>>((float4 *)out.p, (float4 *)in.p); }

__device__ __forceinline__ void count_one(int *bins, int bin) {
  atomicAdd(&bins[bin], 1); // expect(atomic_through_a_header): out-of-bounds message~updates
}
__global__ void histogram(int *bins) { count_one(bins, threadIdx.x); }
CASE(atomics_in_range) { Block<int> a(32); histogram<<<9, 32>>>(a.p); MUST(a.read()[31] == 9); }
CASE(atomic_through_a_header) { Block<int> a(31); histogram<<<9, 32>>>(a.p); }

__device__ int table[10];
__global__ void into_table(int i) {
  table[i] = 1; // expect(past_a_device_variable): out-of-bounds message~table
}
CASE(in_a_device_variable) {
  int host[10], *address;
  into_table<<<1, 1>>>(9);
  cudaGetSymbolAddress((void **)&address, table);
  store_at<<<1, 1>>>(address, 3);
  OK(cudaMemcpyFromSymbol(host, table, sizeof host));
  MUST(host[9] == 1 && host[3] == 1);
}
CASE(past_a_device_variable) { into_table<<<1, 1>>>(10); cudaDeviceSynchronize(); }

__global__ void two_tiles(int *out, int store, int load) {
  __shared__ int first[32], second[32];
  second[threadIdx.x] = 7;
  first[threadIdx.x + store] = 1; // expect(into_the_next_shared_array): out-of-bounds message~first
  __syncthreads();
  out[threadIdx.x] = first[threadIdx.x + load] + second[threadIdx.x]; // expect(far_outside_shared): out-of-bounds
}
CASE(in_shared_arrays) { Block<int> a(32); two_tiles<<<1, 32>>>(a.p, 0, 0); MUST(a.read()[31] == 8); }
CASE(into_the_next_shared_array) { Block<int> a(32); two_tiles<<<1, 32>>>(a.p, 1, 0); MUST(a.read()[1] == 8); }
CASE(far_outside_shared) { Block<int> a(32); two_tiles<<<1, 32>>>(a.p, 0, 1 << 18); OK(cudaDeviceSynchronize()); }

__global__ void dynamic_tile(char *out, int i) {
  extern __shared__ char bytes[];
  bytes[i] = 5; // expect(past_dynamic_shared): out-of-bounds
  __syncthreads();
  *out = bytes[i / 2 * 2];
}
CASE(end_of_dynamic_shared) { Block<char> a(1); dynamic_tile<<<1, 1, 101>>>(a.p, 100); MUST(a.read()[0] == 5); }
CASE(past_dynamic_shared) { Block<char> a(1); dynamic_tile<<<1, 1, 101>>>(a.p, 101); }

__device__ __noinline__ void through_generic(int *p, int i) {
  p[i] += 2; // expect(generic_past_global): out-of-bounds
}
__global__ void any_space(int *global, int i) {
  __shared__ int shared[4];
  int local[4] = {};
  shared[3] = 0;
  through_generic(local, i & 3);
  through_generic(shared, 3);
  through_generic(global, i);
  global[0] = local[i & 3] + shared[3];
}
CASE(generic_in_every_space) { Block<int> a(4); any_space<<<1, 1>>>(a.p, 3); MUST(a.read()[0] == 4 && a.read()[3] == 2); }
CASE(generic_past_global) { Block<int> a(4); any_space<<<1, 1>>>(a.p, 4); } // relate(generic_past_global): launched

__global__ void copy_async(int4 *out, const int4 *in, int limit) {
  __shared__ int4 tile[32];
  if (threadIdx.x < limit)
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 16); // expect(asynchronous_copy_past): out-of-bounds
  else // this reads nothing
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 16, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[threadIdx.x];
}
CASE(asynchronous_copy_filled_with_zeros) { Block<int4> out(32), in(20); copy_async<<<1, 32>>>(out.p, in.p, 20); }
CASE(asynchronous_copy_past) { Block<int4> out(32), in(20); copy_async<<<1, 32>>>(out.p, in.p, 21); }

__global__ void across_the_grid(int *p, int shift) {
  p[blockIdx.x] = 1;
  cooperative_groups::this_grid().sync();
  if (!blockIdx.x && !threadIdx.x) p[0] = p[gridDim.x - 1 + shift] + 1; // expect(past_in_a_cooperative_launch): out-of-bounds
}
static void cooperate(int shift) {
  int processors;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  Block<int> a(2 * processors);
  void *arguments[] = {&a.p, &shift};
  OK(cudaLaunchCooperativeKernel((void *)across_the_grid, processors, 1024, arguments));
  if (!shift) MUST(a.read()[0] == 2);
  if (shift) shift += processors, OK(cudaLaunchCooperativeKernel((void *)across_the_grid, processors, 1024, arguments));
}
CASE(cooperative_launch) { cooperate(0); }
CASE(past_in_a_cooperative_launch) { cooperate(1); }

__global__ void from_the_heap(int *out) {
  int *p = (int *)malloc(64);
  p[15] = 3;
  *out = *(volatile int *)&p[15];
  free(p);
}
CASE(device_heap) { Block<int> a(1); from_the_heap<<<1, 4>>>(a.p); MUST(a.read()[0] == 3); }
