// No kernel here has PTX, so all are checked as machine code.
// build: nvcc -g -O2 -lineinfo -gencode arch=compute_90,code=sm_90
// build: nvcc -g -G -gencode arch=compute_90,code=sm_90
// options: --kernels
#include "device_block.h"

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void store_at(int *p, long i) {
  p[i] = 1; // expect(out_of_bounds): out-of-bounds message~past expect(after_the_free): use-after-free expect(far_away): out-of-bounds
}

__global__ void store_before(int *p, int distance) {
  p[-distance] = 1; // expect(out_of_bounds): out-of-bounds message~before
}

__global__ void store_word(char *p, int offset) {
  *(int *)(p + offset) = 1; // expect(after_the_free): misaligned-access
}

__global__ void sum_of(float *out, const float *in, int n) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += in[i]; // expect(out_of_bounds): out-of-bounds expect(never_written): uninitialized-read
  *out = sum;
}

__device__ __noinline__ void count(unsigned *bins, int bin) {
  atomicAdd(bins + bin, 1); // expect(out_of_bounds): out-of-bounds expect(never_written): uninitialized-read
}
__global__ void histogram(unsigned *bins) { count(bins, threadIdx.x); }

__global__ void staged(float *out, const float *in) {
  __shared__ float tile[64];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4); // expect(out_of_bounds): out-of-bounds
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void through_shared(float *out) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = threadIdx.x; // expect(out_of_bounds): out-of-bounds
  __syncthreads();
  out[threadIdx.x] = tile[0];
}

// With an `excess` of 1, the kernels go past their arrays.
static void run_all(int excess) {
  Block<int> numbers(1024), next(1024);
  Block<float> in(999), row(64 - excess), out(256, UNWRITTEN);
  Block<unsigned> bins(32 - excess);
  store_at<<<1, 1>>>(numbers.p, 1023 + excess);
  store_before<<<1, 1>>>(next.p, excess);
  store_word<<<1, 1>>>((char *)numbers.p, 4);
  through_shared<<<1, 256, excess ? 256 : 256 * sizeof(float)>>>(out.p);
  staged<<<1, 64>>>(out.p, row.p);
  sum_of<<<1, 1>>>(out.p, in.p, 999 + excess);
  histogram<<<1, 32>>>(bins.p);
  MUST(numbers.read()[1023] == !excess && out.read()[0] == 0 && bins.read()[30] == 1);
}

struct __align__(16) Padded {
  double x;
  char tag;
};
__global__ void set_fields(Padded *p) {
  p[threadIdx.x].x = 1;
  p[threadIdx.x].tag = 2;
}
__global__ void copy_whole(Padded *out, const Padded *in) { out[threadIdx.x] = in[threadIdx.x]; }

static void copy_structs_with_padding() {
  Block<Padded> a(32, UNWRITTEN), b(32, UNWRITTEN);
  set_fields<<<1, 32>>>(a.p);
  copy_whole<<<1, 32>>>(b.p, a.p);
}

__global__ void two_phases(int *a, int *b) {
  a[INDEX] = INDEX;
  cooperative_groups::this_grid().sync();
  b[INDEX] = a[gridDim.x * blockDim.x - 1 - INDEX];
}

static void launch_largest_cooperative_grid() {
  int processors, each;
  OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, two_phases, 256, 0));
  int threads = processors * each * 256;
  Block<int> a(threads, UNWRITTEN), b(threads, UNWRITTEN);
  void *arguments[] = {&a.p, &b.p};
  OK(cudaLaunchCooperativeKernel((void *)two_phases, processors * each, 256, arguments));
  MUST(b.read()[0] == threads - 1);
}

template <class T> __global__ void reverse(T *out, const T *in) { out[INDEX] = in[gridDim.x * blockDim.x - 1 - INDEX]; }
__global__ void fill_first(int *p, int count) { if (INDEX < count) p[INDEX] = 1; }
__global__ void doubled(int *out, const int *in) {
  out[INDEX] = 2 * in[INDEX]; // expect(never_written): uninitialized-read count=4 message~copied
}

// The last four numbers are never written, and become the first. Those that are `skipped` are not used.
template <class T> static void reverse_and_use(int blocks, int skipped) {
  int count = 256 * blocks * sizeof(T) / sizeof(int);
  Block<int> a(count, UNWRITTEN), b(count, UNWRITTEN), out(count, UNWRITTEN);
  fill_first<<<count / 256, 256>>>(a.p, count - 4);
  reverse<<<blocks, 256>>>((T *)b.p, (const T *)a.p);
  doubled<<<count / 256 - 1, 256>>>(out.p, b.p + skipped);
  MUST(b.read()[4] == 1);
}

// unchecked(correct): were checked as machine code, because its image has no PTX
CASE(correct) {
  run_all(0);
  copy_structs_with_padding();
  reverse_and_use<int>(2, 4);
  reverse_and_use<int4>(1024, 4);
  launch_largest_cooperative_grid();
}

CASE(out_of_bounds) { run_all(1); }

CASE(never_written) {
  Block<float> in(999, UNWRITTEN), out(1);
  Block<unsigned> bins(32, UNWRITTEN);
  sum_of<<<1, 1>>>(out.p, in.p, 999);
  histogram<<<1, 32>>>(bins.p);
  reverse_and_use<int>(4096, 0);
}

CASE(after_the_free) {
  int *gone;
  OK(cudaMalloc(&gone, 4000));
  OK(cudaFree(gone));
  Block<char> same_size(4000);
  store_at<<<1, 1>>>(gone, 0);
  store_word<<<1, 1>>>(same_size.p, 2);
}

CASE(far_away) {
  Block<int> a(1000);
  store_at<<<1, 1>>>(a.p, 1L << 36);
}
