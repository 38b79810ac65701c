// build: nvcc -g -O3 -lineinfo -arch=sm_90
// options: --kernels
// Matrices that a warp loads or stores at once, constant arrays, arguments that are indexed, and clusters.
#include "device_block.h"

#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;
using FragmentA = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major>;
using FragmentB = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major>;
using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

__global__ void fill(half *out, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) out[i] = 1;
}
__global__ void add_up_rows(float *out, int out_stride, const half *in, int in_stride) {
  FragmentA a; FragmentB ones; Sums sums;
  wmma::fill_fragment(sums, 0), wmma::fill_fragment(ones, 1);
  wmma::load_matrix_sync(a, in, in_stride); // expect(loads_just_past): out-of-bounds message~matrix expect(matrix_stride_too_long): out-of-bounds expect(misaligned): misaligned-access expect(unwritten): uninitialized-read expect(matrix_freed): use-after-free expect(far_outside): out-of-bounds
  wmma::mma_sync(sums, a, ones, sums);
  wmma::store_matrix_sync(out, sums, out_stride, wmma::mem_row_major); // expect(stores_past): out-of-bounds message~writes
}
__global__ void twice(float *values) {
  values[threadIdx.x] *= 2; // expect(unwritten): uninitialized-read
}
static void add_up(const half *in, int in_stride, float expected) {
  Block<float> out(256, UNWRITTEN);
  add_up_rows<<<1, 32>>>(out.p, 16, in, in_stride);
  twice<<<1, 256>>>(out.p);
  MUST(out.read()[0] == 2 * expected);
}
struct Ones : Block<half> {
  Ones(int count, int written) : Block<half>(count, UNWRITTEN) { fill<<<1, 32>>>(p, written); }
};
static void matrix_whole() { add_up(Ones(256, 256).p, 16, 16); }
static void matrix_ends_with_its_last_row() { add_up(Ones(15 * 24 + 16, 15 * 24 + 16).p, 24, 16); }
static void matrix_padded_with_unwritten_rows() { add_up(Ones(256, 48).p, 16, 16); }
static void matrix_a_row_short() { add_up(Ones(240, 240).p, 16, 16); }
CASE(matrix_stride_too_long) { add_up(Ones(256, 256).p, 24, 16); }
static void matrix_misaligned() { add_up(Ones(512, 512).p + 1, 16, 0); }
static void matrix_null() { add_up(nullptr, 16, 0); }
static void matrix_never_written() { Ones in(256, 0); Block<float> out(256); add_up_rows<<<1, 32>>>(out.p, 16, in.p, 16); }
CASE(matrix_freed) {
  Block<float> out(256);
  half *in = Ones(256, 256).p;
  add_up_rows<<<1, 32>>>(out.p, 16, in, 16);
}
static void matrix_stored_past() {
  Ones in(256, 256); Block<float> out(252, UNWRITTEN);
  add_up_rows<<<1, 32>>>(out.p, 16, in.p, 16);
  twice<<<1, 252>>>(out.p);
  OK(cudaDeviceSynchronize());
}
static void gap_between_stored_rows() {
  Ones in(256, 256); Block<float> out(16 * 20, UNWRITTEN);
  add_up_rows<<<1, 32>>>(out.p, 20, in.p, 16);
  twice<<<1, 20>>>(out.p);
}

__global__ void through_shared(float *out, int load_at, int store_at) {
  __shared__ __align__(32) half tile[2 * 256];
  extern __shared__ __align__(32) float results[];
  for (int i = threadIdx.x; i < 2 * 256; i += 32) tile[i] = 1;
  __syncthreads();
  FragmentA a; FragmentB b; Sums sums;
  wmma::fill_fragment(sums, 0);
  wmma::load_matrix_sync(a, tile, 16);
  wmma::load_matrix_sync(b, tile + load_at, 16); // expect(loads_just_past): out-of-bounds message~tile expect(far_outside): out-of-bounds
  wmma::mma_sync(sums, a, b, sums);
  wmma::store_matrix_sync(results + store_at, sums, 16, wmma::mem_col_major); // expect(stores_past): out-of-bounds
  __syncthreads();
  out[threadIdx.x] = results[threadIdx.x];
}
static float first_through_shared(int load_at, int store_at) {
  Block<float> out(32);
  through_shared<<<1, 32, 1024>>>(out.p, load_at, store_at);
  return out.read()[0];
}
static void shared_matrix_whole() { MUST(first_through_shared(256, 0) == 16); }
static void shared_matrix_past() { MUST(first_through_shared(272, 0) == 16); }
static void shared_matrix_far_past() { MUST(first_through_shared(1 << 20, 0) == 0); }
static void shared_matrix_stored_past() { first_through_shared(256, 16); }

// Only the first 16 lanes give rows, so the addresses of the others mean nothing.
__global__ void transpose_two(unsigned *out, int load_step, int store_step) {
  __shared__ __align__(16) unsigned from[64], to[64];
  from[threadIdx.x] = from[32 + threadIdx.x] = 0x00070007;
  __syncthreads();
  unsigned row = __cvta_generic_to_shared(from) + threadIdx.x * load_step, a, b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(row) : "memory"); // expect(loads_just_past): out-of-bounds expect(far_outside): out-of-bounds expect(misaligned): misaligned-access
  row = __cvta_generic_to_shared(to) + threadIdx.x * store_step;
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" :: "r"(row), "r"(a), "r"(b) : "memory"); // expect(stores_past): out-of-bounds
  __syncthreads();
  out[threadIdx.x] = to[threadIdx.x];
}
static unsigned first_transposed(int load_step, int store_step) {
  Block<unsigned> out(32);
  transpose_two<<<1, 32>>>(out.p, load_step, store_step);
  return out.read()[0];
}
static void rows_in_range() { MUST(first_transposed(16, 16) == 0x00070007); }
static void rows_loaded_past() { first_transposed(32, 16); }
static void rows_loaded_far_past() { first_transposed(1 << 24, 16); }
static void rows_misaligned() { MUST(first_transposed(8, 16) == 0); }
static void rows_stored_past() { first_transposed(16, 1 << 16); }

// With this many, the checks have no branches.
__global__ void many_matrices(float *out, int load_at, int row_step, int store_at) {
  __shared__ __align__(32) half tile[16 * 24];
  __shared__ __align__(32) float results[256];
  for (int i = threadIdx.x; i < 16 * 24; i += 32) tile[i] = 1;
  FragmentA a; FragmentB ones; Sums sums;
  wmma::fill_fragment(sums, 0), wmma::fill_fragment(ones, 1);
#pragma unroll
  for (int i = 0; i < 50; i++) {
    __syncthreads();
    wmma::load_matrix_sync(a, tile + load_at, 24); // expect(loads_just_past): out-of-bounds
    wmma::mma_sync(sums, a, ones, sums);
  }
  wmma::store_matrix_sync(results + store_at, sums, 16, wmma::mem_row_major); // expect(stores_past): out-of-bounds
  __syncthreads();
  unsigned row = __cvta_generic_to_shared(results) + threadIdx.x * row_step, sum;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(sum) : "r"(row) : "memory"); // expect(far_outside): out-of-bounds
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" :: "r"((unsigned)__cvta_generic_to_shared(results) + threadIdx.x * 128), "r"(sum) : "memory");
  __syncthreads();
  out[threadIdx.x] = results[threadIdx.x];
}
static float first_of_many(int load_at, int row_step, int store_at) {
  Block<float> out(32);
  many_matrices<<<1, 32>>>(out.p, load_at, row_step, store_at);
  return out.read()[0];
}
static void many_in_range() { MUST(first_of_many(8, 128, 0) == 800); }
static void one_of_many_loaded_past() { first_of_many(16, 128, 0); }
static void one_of_many_stored_past() { first_of_many(0, 128, 1 << 20); }
static void rows_among_many_past() { first_of_many(0, 1 << 24, 0); }

__global__ void pick(int *out, int index) {
  __shared__ int values[32];
  values[threadIdx.x] = 1;
  __syncthreads();
  out[0] = values[index]; // expect(far_outside): out-of-bounds
}
// The address is 16 MiB on, so it names the same place in a thread block that does not exist.
static void plain_load_beyond_the_cluster() { Block<int> out(1); pick<<<1, 32>>>(out.p, 1 << 22); out.read(); }

__constant__ float weights[8] = {1, 2, 3, 4, 5, 6, 7, 8};
struct Settings { int limits[6]; };
__global__ void weigh(float *out, int which) {
  out[0] = weights[which]; // expect(loads_just_past): out-of-bounds message~constant expect(far_outside): out-of-bounds
}
__global__ void weigh_by_pointer(float *out, int which) {
  float weight;
  asm("ld.f32 %0, [%1];" : "=f"(weight) : "l"(weights + which)); // expect(loads_just_past): out-of-bounds message~weights
  out[0] = weight;
}
__global__ void limit(float *out, const __grid_constant__ Settings settings, int which) {
  out[0] = settings.limits[which]; // expect(loads_just_past): out-of-bounds message~argument
}
template <class Kernel, class... Arguments> static float result_of(Kernel kernel, Arguments... arguments) {
  Block<float> out(1);
  kernel<<<1, 1>>>(out.p, arguments...);
  return out.read()[0];
}
static void ends_of_constants_and_arguments() {
  MUST(result_of(weigh, 7) == 8 && result_of(weigh_by_pointer, 7) == 8);
  MUST(result_of(limit, Settings{{1, 2, 3, 4, 5, 6}}, 5) == 6);
}
static void past_a_constant_array() { result_of(weigh, 8); }
static void far_before_a_constant_array() { result_of(weigh, -100000); }
static void past_a_constant_by_pointer() { result_of(weigh_by_pointer, 8); }
static void past_an_argument() { result_of(limit, Settings{}, 6); }

__global__ void __cluster_dims__(2, 1, 1) exchange(int *out, int store_shift, int load_shift) {
  __shared__ int inbox[32];
  cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  int *theirs = cluster.map_shared_rank(inbox, cluster.block_rank() ^ 1);
  inbox[threadIdx.x] = 0;
  cluster.sync();
  theirs[threadIdx.x + store_shift] = 1 + blockIdx.x; // expect(stores_past): out-of-bounds message~inbox
  cluster.sync();
  int sent = theirs[(int)threadIdx.x + load_shift]; // expect(far_outside): out-of-bounds
  out[blockIdx.x * 32 + threadIdx.x] = 10 * sent + inbox[threadIdx.x];
  cluster.sync();
}
static int last_exchanged(int store_shift, int load_shift) {
  Block<int> out(64);
  exchange<<<2, 32>>>(out.p, store_shift, load_shift);
  return out.read()[63];
}
static void in_range_in_a_cluster() { MUST(last_exchanged(0, 0) == 21); }
static void stored_past_in_a_cluster() { last_exchanged(1, 0); }
static void loaded_far_before_in_a_cluster() { last_exchanged(0, -100000); }

// Starting CUDA takes longer than any of these, so those whose faults are at different lines share a process.
CASE(all_in_range) {
  many_in_range();
  matrix_whole();
  matrix_ends_with_its_last_row();
  matrix_padded_with_unwritten_rows();
  shared_matrix_whole();
  rows_in_range();
  ends_of_constants_and_arguments();
  in_range_in_a_cluster();
}
CASE(loads_just_past) {
  one_of_many_loaded_past();
  matrix_a_row_short();
  shared_matrix_past();
  rows_loaded_past();
  past_a_constant_array();
  past_a_constant_by_pointer();
  past_an_argument();
}
CASE(stores_past) {
  one_of_many_stored_past();
  matrix_stored_past();
  shared_matrix_stored_past();
  rows_stored_past();
  stored_past_in_a_cluster();
}
CASE(far_outside) {
  rows_among_many_past();
  matrix_null();
  shared_matrix_far_past();
  rows_loaded_far_past();
  far_before_a_constant_array();
  loaded_far_before_in_a_cluster();
  plain_load_beyond_the_cluster();
}
CASE(misaligned) { matrix_misaligned(); rows_misaligned(); }
CASE(unwritten) { matrix_never_written(); gap_between_stored_rows(); }
