// build: nvcc -g -O3 -lineinfo -arch=sm_90
// options: --kernels
// Unwritten values that are thrown away, each with a twin in which one of them matters; then copies of such values.
#include "device_block.h"

template <class T> __global__ void set_first(T *p, int n) {
  if (threadIdx.x < n) p[threadIdx.x] = 1;
}
// A block whose first `written` elements are 1.
template <class T> struct Partly : Block<T> {
  Partly(size_t length, int written) : Block<T>(length, UNWRITTEN) { set_first<<<1, 1024>>>(this->p, written); }
};

template <class T> __device__ T warp_scan(T x) {
  for (int d = 1; d < 32; d *= 2) {
    T y = __shfl_up_sync(~0u, x, d);
    if (threadIdx.x % 32 >= d) x += y;
  }
  return x;
}
template <class T> __global__ void block_scan(T *out, int lowest_warp) {
  __shared__ T totals[32];
  int t = threadIdx.x;
  T x = warp_scan<T>(1);
  if (t % 32 == 31 && t / 32 >= lowest_warp) totals[t / 32] = x;
  __syncthreads();
  if (t < 32) totals[t] = warp_scan(totals[t]); // expect(scan_lacks_a_total): uninitialized-read count=224 message~totals expect(scan_of_doubles_lacks_a_total): uninitialized-read
  __syncthreads();
  out[blockIdx.x * 256 + t] = x + (t >= 32 ? totals[t / 32 - 1] : 0);
}
CASE(scan_has_idle_lanes) { Block<int> out(256 * 500); block_scan<<<500, 256>>>(out.p, 0); MUST(out.read().back() == 256); }
CASE(scan_of_doubles_has_idle_lanes) { Block<double> out(256); block_scan<<<1, 256>>>(out.p, 0); MUST(out.read()[255] == 256); }
CASE(scan_lacks_a_total) { Block<int> out(256); block_scan<<<1, 256>>>(out.p, 1); }
CASE(scan_of_doubles_lacks_a_total) { Block<double> out(256); block_scan<<<1, 256>>>(out.p, 1); }

// Each step adds the upper half to the lower. The upper lanes take part too, and read what nothing wrote.
__global__ void sum_in_step(int *out, int written) {
  __shared__ volatile int part[64];
  int t = threadIdx.x;
  if (t < written) part[t] = 1;
  for (int width = 16; width; width /= 2) {
    __syncwarp();
    int sum = part[t] + part[t + width]; // expect(sum_lacks_a_term): uninitialized-read count=1
    __syncwarp();
    part[t] = sum;
  }
  if (t == 0) *out = part[0];
}
CASE(sum_has_idle_lanes) { Block<int> out(1); sum_in_step<<<1, 32>>>(out.p, 32); MUST(out.read()[0] == 32); }
CASE(sum_lacks_a_term) { Block<int> out(1); sum_in_step<<<1, 32>>>(out.p, 31); }

__global__ void block_sum(float *out, const float *in, int n) {
  __shared__ float part[256];
  int t = threadIdx.x;
  part[t] = in[t]; // expect(tail_is_added_up): uninitialized-read count=1 message~1020
  __syncthreads();
  if (t >= n) part[t] = 0;
  __syncthreads();
  for (int width = 128; width; width /= 2) {
    if (t < width) part[t] += part[t + width];
    __syncthreads();
  }
  if (t == 0) *out = part[0];
}
CASE(tail_is_replaced) { Partly<float> in(256, 100); Block<float> out(1); block_sum<<<1, 256>>>(out.p, in.p, 100); MUST(out.read()[0] == 100); }
CASE(tail_is_added_up) { Partly<float> in(256, 255); Block<float> out(1); block_sum<<<1, 256>>>(out.p, in.p, 256); }

__global__ void smooth(float *out, const float *in, int n) {
  __shared__ float tile[66];
  int t = threadIdx.x;
  tile[t] = in[t]; // expect(halo_is_used): uninitialized-read count=1 message~160
  __syncthreads();
  if (t >= 1 && t < n) out[t] = tile[t - 1] + tile[t] + tile[t + 1];
}
CASE(halo_is_masked) { Partly<float> in(66, 40); Block<float> out(66); smooth<<<1, 66>>>(out.p, in.p, 39); MUST(out.read()[38] == 3); }
CASE(halo_is_used) { Partly<float> in(66, 40); Block<float> out(66); smooth<<<1, 66>>>(out.p, in.p, 40); }

__global__ void smooth_up_to(float *out, const float *in, const int *n) {
  __shared__ float tile[66];
  int t = threadIdx.x;
  tile[t] = in[t];
  __syncthreads();
  if (t >= 1 && t < *n) out[t] = tile[t - 1] + tile[t] + tile[t + 1];
}
// Each launch of a graph has the same grid number, and new memory mostly holds the zeros that are written later.
CASE(halo_is_filled_between_launches_of_a_graph) {
  Partly<float> in(66, 40);
  Block<float> out(66);
  Block<int> n(1);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  smooth_up_to<<<1, 66, 0, stream>>>(out.p, in.p, n.p);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&exec, graph, 0));
  for (int length : {39, 49}) {
    OK(cudaMemcpy(n.p, &length, sizeof length, cudaMemcpyHostToDevice));
    OK(cudaGraphLaunch(exec, stream));
    OK(cudaMemset(in.p + 40, 0, 10 * sizeof(float)));
  }
  cudaGraphExecDestroy(exec), cudaGraphDestroy(graph), cudaStreamDestroy(stream);
}

__global__ void select_after_computing(float *out, const volatile float *in, int n) {
  float value = in[threadIdx.x]; // expect(selected): uninitialized-read count=1
  out[threadIdx.x] = threadIdx.x < n ? 3 * value + 1 : 0;
}
CASE(not_selected) { Partly<float> in(64, 40); Block<float> out(64); select_after_computing<<<1, 64>>>(out.p, in.p, 40); MUST(out.read()[39] == 4); }
CASE(selected) { Partly<float> in(64, 40); Block<float> out(64); select_after_computing<<<1, 64>>>(out.p, in.p, 41); }

__global__ void add_scaled(float *out, const float *old, float factor) {
  out[threadIdx.x] = factor * old[threadIdx.x] + 1; // expect(times_two): uninitialized-read count=32
}
CASE(times_zero) { Block<float> old(32, UNWRITTEN), out(32); add_scaled<<<1, 32>>>(out.p, old.p, 0); }
CASE(times_two) { Block<float> old(32, UNWRITTEN), out(32); add_scaled<<<1, 32>>>(out.p, old.p, 2); }

__global__ void weigh(int *out, const int *weights, int written) {
  __shared__ int tile[64];
  if (threadIdx.x < written) tile[threadIdx.x] = 5;
  __syncthreads();
  out[threadIdx.x] = 1 + tile[threadIdx.x] * weights[threadIdx.x]; // expect(shared_times_one): uninitialized-read count=1
}
static void weigh_first(int weighted) {
  Block<int> out(64), weights(64);
  set_first<<<1, 64>>>(weights.p, weighted);
  weigh<<<1, 64>>>(out.p, weights.p, 40);
  MUST(out.read()[39] == 6 && out.read()[63] == 1);
}
CASE(shared_times_zero) { weigh_first(40); }
CASE(shared_times_one) { weigh_first(41); }

// Natively the unwritten indices are whatever an earlier kernel left, which is mostly 0.
__global__ void look_up(int *out, const volatile int *table, int written, int wanted) {
  __shared__ int indices[64];
  if (threadIdx.x < written) indices[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int found = table[indices[threadIdx.x]]; // expect(index_is_used): uninitialized-read count=1 message~indices
  if (threadIdx.x < wanted) out[threadIdx.x] = found;
}
CASE(index_is_discarded) { Block<int> out(64), table(64); look_up<<<1, 64>>>(out.p, table.p, 40, 40); }
CASE(index_is_used) { Block<int> out(64), table(64); look_up<<<1, 64>>>(out.p, table.p, 40, 41); }

// The loads are far from the store that decides whether they matter.
__global__ void iterate(float *out, const float *in, int rounds, int n) {
  float start = in[threadIdx.x], x = 0; // expect(long_loop_is_kept): uninitialized-read count=1
  for (int i = 0; i < rounds; i++) x = (x * x + start) / (x + 2) + (x - start) * (x + start) / 16;
  __syncthreads();
  asm volatile("" : "+f"(x));
  if (threadIdx.x < n) out[threadIdx.x] = x;
}
CASE(long_loop_is_dropped) { Partly<float> in(64, 40); Block<float> out(64); iterate<<<1, 64>>>(out.p, in.p, 9, 40); }
CASE(long_loop_is_kept) { Partly<float> in(64, 40); Block<float> out(64); iterate<<<1, 64>>>(out.p, in.p, 9, 41); }

__global__ void scale_vectors(float4 *p) {
  float4 v = p[threadIdx.x];
  p[threadIdx.x] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w};
}
CASE(padding_lanes_of_a_vector) { Partly<float> a(32, 30); scale_vectors<<<1, 8>>>((float4 *)a.p); MUST(a.read()[29] == 2); }

__global__ void through_local_memory(int *out, const int *in, int i, int j) {
  int own[16] = {};
  own[i] = 3 * in[0]; // expect(lost_in_local_memory): uninitialized-read severity=warning
  *out = own[j];
}
CASE(lost_in_local_memory) { Block<int> in(1, UNWRITTEN), out(1); through_local_memory<<<1, 1>>>(out.p, in.p, 1, 2); }

__global__ void stage1_gpu_kernel(int *out, int n) {
  __shared__ int part[64];
  if (threadIdx.x < n) part[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = 3 * part[63 - threadIdx.x]; // expect(named_like_a_construct): uninitialized-read
}
extern "C" __global__ void stage_2_gpu() {}
CASE(named_like_a_construct) { Block<int> out(64); stage1_gpu_kernel<<<1, 64>>>(out.p, 40); }

template <class T> __global__ void reverse(T *out, const T *in) { out[threadIdx.x] = in[blockDim.x - 1 - threadIdx.x]; }
__global__ void transpose(float *out, const float *in) {
  __shared__ float tile[16][17];
  tile[threadIdx.y][threadIdx.x] = in[16 * threadIdx.y + threadIdx.x];
  __syncthreads();
  out[16 * threadIdx.y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
template <class T> __global__ void add_up(float *sum, const T *in) {
  atomicAdd(sum, (float)in[threadIdx.x]); // expect(copied_then_added): uninitialized-read count=1 message~another expect(bytes_copied_then_added): uninitialized-read count=1 expect(transposed_then_added): uninitialized-read count=3 expect(copied_three_ways): uninitialized-read count=1
}
template <class T> static float sum_of(const T *values, int count) {
  Block<float> sum(1);
  add_up<<<1, count>>>(sum.p, values);
  return sum.read()[0];
}
template <class T> static void reverse_and_add(int written, int skipped) {
  Partly<T> a(256, written);
  Block<T> b(256, UNWRITTEN);
  reverse<<<1, 256>>>(b.p, a.p);
  sum_of(b.p + skipped, 256 - skipped);
}
CASE(copied_then_added) { reverse_and_add<float>(255, 0); }
CASE(copied_then_skipped) { reverse_and_add<float>(255, 1); }
CASE(bytes_copied_then_added) { reverse_and_add<char>(255, 0); }
CASE(bytes_copied_then_skipped) { reverse_and_add<char>(255, 1); }

static void transpose_and_add(int count) {
  Partly<float> a(256, 253);
  Block<float> b(256, UNWRITTEN);
  transpose<<<1, dim3(16, 16)>>>(b.p, a.p);
  sum_of(b.p, count);
}
CASE(transposed_then_added) { transpose_and_add(256); }
CASE(transposed_then_skipped) { transpose_and_add(13 * 16 + 15); }

CASE(copied_three_ways) {
  Partly<float> a(256, 255);
  Block<float> b(256, UNWRITTEN), c(256, UNWRITTEN), d(256, UNWRITTEN);
  reverse<<<1, 256>>>(b.p, a.p);
  OK(cudaMemcpy(c.p, b.p, 1024, cudaMemcpyDeviceToDevice));
  transpose<<<1, dim3(16, 16)>>>(d.p, c.p);
  sum_of(d.p, 256);
}

CASE(half_filled_is_copied_and_fetched) {
  Partly<float> a(256, 100);
  Block<float> b(256, UNWRITTEN);
  reverse<<<1, 256>>>(b.p, a.p);
  MUST(b.read()[255] == 1);
}

// Enough launches for the windows to learn that the block is written, before and after the copy.
CASE(copy_is_overwritten_later) {
  Block<float> never(256, UNWRITTEN), b(256, UNWRITTEN);
  for (int round = 0; round < 2; round++) {
    reverse<<<1, 256>>>(b.p, never.p);
    for (int i = 0; i < 5; i++) set_first<<<1, 256>>>(b.p, 256);
    for (int i = 0; i < 5; i++) MUST(sum_of(b.p, 256) == 256);
  }
}

__global__ void copy_then_set(float *out, const float *in, float *same) {
  out[threadIdx.x] = in[threadIdx.x];
  same[threadIdx.x] = 1;
}
CASE(copy_is_overwritten_at_once) {
  Block<float> never(32, UNWRITTEN), b(32, UNWRITTEN);
  copy_then_set<<<1, 32>>>(b.p, never.p, b.p);
  MUST(sum_of(b.p, 32) == 32);
}

struct Flags { unsigned low : 3, high : 29; };
__global__ void set_low(Flags *flags, unsigned value) { flags[threadIdx.x].low = value; }
__global__ void clear_low(Flags *flags) { flags[threadIdx.x].low = 0; }
__global__ void count_low(unsigned *sum, const Flags *flags) { atomicAdd(sum, flags[threadIdx.x].low); }
CASE(bit_fields_are_set) {
  Block<Flags> flags(64, UNWRITTEN);
  Block<unsigned> sum(1);
  set_low<<<1, 32>>>(flags.p, 2);
  clear_low<<<1, 32>>>(flags.p + 32);
  count_low<<<1, 64>>>(sum.p, flags.p);
  MUST(sum.read()[0] == 64);
}
