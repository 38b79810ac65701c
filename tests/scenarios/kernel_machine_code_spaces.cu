// Shared and local memory, in kernels without PTX. Faults at different lines share a process.
// build: nvcc -g -O2 -lineinfo -gencode arch=compute_90,code=sm_90
// options: --kernels
#include "device_block.h"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>

namespace groups = cooperative_groups;

// Neither size is a multiple of the 128 bytes in which the hardware gives shared memory.
__global__ void store_dynamic(int *out, int shift) {
  __shared__ int first[5];
  extern __shared__ int rest[];
  first[threadIdx.x % 5] = 1;
  rest[threadIdx.x + shift] = 2; // expect(outside): out-of-bounds count=1 message~shared
  __syncthreads();
  out[threadIdx.x] = first[threadIdx.x % 5] + rest[threadIdx.x | 1];
}

__global__ void load_unrolled(int *out, int shift, int bytes_off) {
  __shared__ int tile[16 * 32];
  for (int i = 0; i < 16; i++) tile[i * 32 + threadIdx.x] = 1;
  __syncthreads();
  const int *from = (const int *)((char *)tile + bytes_off) + (int)threadIdx.x + shift;
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 16; i++) sum += from[i * 32]; // expect(outside): out-of-bounds count=2 expect(far_or_misaligned): out-of-bounds expect(far_or_misaligned): misaligned-access
  out[threadIdx.x] = sum;
}

__global__ void count_shared(int *out, int shift, bool zeroes) {
  extern __shared__ int bins[];
  if (zeroes) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[threadIdx.x / 2 + shift], threadIdx.x % 2 + 1); // expect(outside): out-of-bounds count=2 expect(unwritten): uninitialized-read
  __syncthreads();
  out[threadIdx.x] = ((volatile int *)bins)[0];
}

__global__ void stage(int *out, const int *in, int shift) {
  extern __shared__ int staged[];
  __pipeline_memcpy_async(&staged[threadIdx.x + shift], &in[threadIdx.x], 4); // expect(outside): out-of-bounds count=1
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = staged[1];
}

// Only the first eight lanes name a row, so the others' addresses may lead anywhere.
__global__ void move_matrix(unsigned *out, int stored_row, int loaded_row) {
  __shared__ uint4 rows[8];
  unsigned start = __cvta_generic_to_shared(rows + threadIdx.x), value;
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(start + 16 * stored_row), "r"(7)); // expect(outside): out-of-bounds message~matrix
  __syncwarp();
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(value) : "r"(start + 16 * loaded_row)); // expect(outside): out-of-bounds message~matrix
  out[threadIdx.x] = value;
}

__global__ void init_barrier(int index) {
  __shared__ unsigned long long barriers[2];
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"((unsigned)__cvta_generic_to_shared(barriers + index))); // expect(outside): out-of-bounds
}

__global__ void store_local(int *out, int i, int j) {
  int values[16];
  for (int k = 0; k < 16; k++) values[k] = k;
  values[i] = 100; // expect(outside): out-of-bounds message~local
  *out = values[j];
}

// The pointer is generic, since it may lead to either space.
__global__ void store_generic(int *out, bool is_shared, int index, int *volatile *passed) {
  __shared__ int tile[32];
  int values[16];
  for (int k = 0; k < 16; k++) values[k] = tile[k] = k;
  *passed = is_shared ? tile : values;
  (*passed)[index] = 5; // expect(far_or_misaligned): out-of-bounds message~shared expect(past_the_stack): out-of-bounds message~local
  *out = (*passed)[1];
}

// A tile of more than a warp keeps its scratch space in the bytes that the driver reserves.
__global__ void reduce_wide_tiles(int *out) {
  auto tile = groups::tiled_partition<64>(groups::this_thread_block());
  out[threadIdx.x] = groups::reduce(tile, 1, groups::plus<int>());
}

__global__ void __cluster_dims__(2, 1, 1) swap_in_cluster(int *out) {
  __shared__ int value;
  auto cluster = groups::this_cluster();
  value = blockIdx.x + 1;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&value, 1 - blockIdx.x);
  cluster.sync();
}

// The compiler loads all three with one instruction, which reaches past the end.
__global__ void load_widened(float *out) {
  __shared__ __align__(16) float three[3];
  if (threadIdx.x < 3) three[threadIdx.x] = 2;
  __syncthreads();
  out[threadIdx.x] = three[0] + three[1] + three[2];
}

// In the last block, only `written` threads have a value.
__global__ void reverse(unsigned *out, int written, unsigned value) {
  __shared__ unsigned tile[64];
  if (blockIdx.x + 1 < gridDim.x || threadIdx.x < written) tile[threadIdx.x] = value;
  __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x] + 1; // expect(unwritten): uninitialized-read count=23
}

// Starting CUDA takes longer than any of these.
CASE(inside) {
  Block<int> out(128), in(32);
  Block<unsigned> words(64);
  Block<float> reals(32);
  Block<int *> passed(1);
  store_dynamic<<<1, 10, 40>>>(out.p, 0);
  MUST(out.read()[9] == 3);
  load_unrolled<<<1, 32>>>(out.p, 0, 0);
  MUST(out.read()[31] == 16);
  count_shared<<<3, 32, 128>>>(out.p, 0, true);
  MUST(out.read()[0] == 3);
  stage<<<1, 32, 128>>>(out.p, in.p, 0);
  MUST(out.read()[0] == 0);
  move_matrix<<<1, 32>>>(words.p, 0, 0);
  MUST(words.read()[31] == 7);
  init_barrier<<<1, 1>>>(1);
  store_local<<<1, 1>>>(out.p, 15, 15);
  MUST(out.read()[0] == 100);
  store_generic<<<1, 1>>>(out.p, true, 31, passed.p);
  store_generic<<<1, 1>>>(out.p, false, 1, passed.p);
  MUST(out.read()[0] == 5);
  reduce_wide_tiles<<<1, 128>>>(out.p);
  MUST(out.read()[127] == 64);
  swap_in_cluster<<<2, 1>>>(out.p);
  MUST(out.read()[0] == 2);
  load_widened<<<1, 32>>>(reals.p);
  MUST(reals.read()[31] == 6);
  reverse<<<5, 64>>>(words.p, 64, 0xA7A7A75C); // one of the two words that mark unwritten memory
  MUST(words.read()[0] == 0xA7A7A75D);
}

CASE(outside) {
  Block<int> out(64), in(32);
  Block<unsigned> words(32);
  store_dynamic<<<1, 10, 40>>>(out.p, 1);
  load_unrolled<<<1, 32>>>(out.p, -2, 0);
  MUST(out.read()[0] == 15);
  count_shared<<<1, 32, 128>>>(out.p, 17, true);
  stage<<<1, 32, 128>>>(out.p, in.p, 1);
  move_matrix<<<1, 32>>>(words.p, 1, 1);
  init_barrier<<<1, 1>>>(2);
  store_local<<<1, 1>>>(out.p, 16, 3);
  MUST(out.read()[0] == 3);
}

// Natively each of these traps.
CASE(far_or_misaligned) {
  Block<int> out(32);
  Block<int *> passed(1);
  load_unrolled<<<1, 32>>>(out.p, 1 << 20, 0);
  load_unrolled<<<1, 32>>>(out.p, 0, 2);
  store_generic<<<1, 1>>>(out.p, true, 1 << 16, passed.p);
  MUST(out.read()[0] == 1);
}

CASE(past_the_stack) {
  Block<int> out(1);
  Block<int *> passed(1);
  store_generic<<<1, 1>>>(out.p, false, 16, passed.p);
  MUST(out.read()[0] == 1);
}

CASE(unwritten) {
  Block<int> out(32);
  Block<unsigned> words(64);
  count_shared<<<1, 32, 128>>>(out.p, 0, false);
  reverse<<<5, 64>>>(words.p, 41, 1);
}
