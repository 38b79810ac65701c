// build: nvcc -g -O2 -lineinfo -arch=sm_90 -lcublas -default-stream per-thread
// options: --kernels
#include "device_block.h"

#include <cublas_v2.h>

template <class T> __global__ void twice(T *out, const T *in) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; // expect(filled_in_elements): uninitialized-read count=192 expect(one_byte_left_out): uninitialized-read count=1 expect(gap_between_rows): uninitialized-read expect(copied_from_unwritten): uninitialized-read count=16 expect(filled_only_afterwards): uninitialized-read expect(unwritten_pool_block): uninitialized-read expect(slice_left_out): uninitialized-read count=16 expect(allocated_after_cublas): uninitialized-read
}
template <class T> __global__ void set_first(T *p, int n) {
  if (threadIdx.x < n) p[threadIdx.x] = 1;
}

CASE(filled_in_bytes) { Block<int> in(256), out(256, UNWRITTEN); twice<<<1, 256>>>(out.p, in.p); out.read(); }
CASE(filled_in_elements) { Block<int> in(256, UNWRITTEN), out(256); cudaMemset(in.p, 0, 256); twice<<<1, 256>>>(out.p, in.p); }
CASE(filled_only_afterwards) { Block<int> in(32, UNWRITTEN), out(32); twice<<<1, 32>>>(out.p, in.p); cudaMemset(in.p, 0, 128); }
CASE(bytes_by_neighbours) { Block<char> in(203, UNWRITTEN), out(203); set_first<<<1, 256>>>(in.p, 203); twice<<<1, 203>>>(out.p, in.p); }
CASE(one_byte_left_out) { Block<char> in(203, UNWRITTEN), out(203); set_first<<<1, 256>>>(in.p, 202); twice<<<1, 203>>>(out.p, in.p); }
CASE(part_of_a_word) { Block<char> in(4, UNWRITTEN); Block<int> out(1); set_first<<<1, 1>>>(in.p, 1); twice<<<1, 1>>>(out.p, (int *)in.p); }
CASE(unwritten_pool_block) { int *p; Block<int> out(1); cudaMallocAsync(&p, 4, 0); twice<<<1, 1>>>(out.p, p); cudaFreeAsync(p, 0); }

static void rows(int threads) {
  Block<char> in(64, UNWRITTEN), out(64);
  char host[2][21] = {};
  cudaMemcpy2D(in.p, 32, host, 21, 21, 2, cudaMemcpyHostToDevice);
  twice<<<1, threads>>>(out.p, in.p + 32);
}
CASE(copied_in_rows) { rows(21); }
CASE(gap_between_rows) { rows(22); }

static void slices(size_t depth) {
  Block<char> in(48, UNWRITTEN), out(48);
  char host[48] = {};
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(host, 4, 4, 4);
  copy.dstPtr = make_cudaPitchedPtr(in.p, 4, 4, 4);
  copy.extent = {4, 4, depth};
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  twice<<<1, 48>>>(out.p, in.p);
}
CASE(copied_in_slices) { slices(3); }
CASE(slice_left_out) { slices(2); }

static void copy_on_the_device(int written) {
  Block<int> first(33, UNWRITTEN), second(32, UNWRITTEN), out(32);
  set_first<<<1, 32>>>(first.p + 1, written);
  cudaMemcpy(second.p, first.p + 1, 128, cudaMemcpyDeviceToDevice);
  twice<<<1, 32>>>(out.p, second.p);
}
CASE(copied_from_written) { copy_on_the_device(32); }
CASE(copied_from_unwritten) { copy_on_the_device(16); }

CASE(filled_in_a_graph) {
  Block<int> captured(32, UNWRITTEN), added(32, UNWRITTEN), out(32);
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaGraphNode_t node;
  OK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  OK(cudaMemsetAsync(captured.p, 0, 128, 0));
  OK(cudaStreamEndCapture(0, &graph));
  cudaMemsetParams fill = {added.p, 0, 0, 4, 32, 1};
  OK(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
  OK(cudaGraphInstantiate(&exec, graph, 0));
  OK(cudaGraphLaunch(exec, 0));
  twice<<<1, 32>>>(out.p, captured.p);
  twice<<<1, 32>>>(out.p, added.p);
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
}

CASE(written_by_the_host) {
  int *managed, *pinned;
  Block<int> out(1);
  cudaMallocManaged(&managed, 4);
  cudaMallocHost(&pinned, 4);
  *managed = *pinned = 4;
  twice<<<1, 1>>>(out.p, managed);
  twice<<<1, 1>>>(out.p, pinned);
  MUST(out.read()[0] == 8);
  cudaFree(managed);
  cudaFreeHost(pinned);
}

__global__ void sum_into(int *total) {
  atomicAdd(total, 1); // expect(accumulator_never_zeroed): uninitialized-read
}
__global__ void exchange(int *p) { atomicExch(p, 1); }
__global__ void increment(int *p) {
  p[threadIdx.x] += 1; // expect(updated_in_place): uninitialized-read count=32
}
__global__ void store_then_load(int *p, int *q) { p[threadIdx.x] = 3; q[threadIdx.x + 32] = q[threadIdx.x] * 3; }
CASE(accumulator_never_zeroed) { Block<int> total(1, UNWRITTEN); sum_into<<<1, 32>>>(total.p); }
CASE(accumulator_set_by_exchange) { Block<int> total(1, UNWRITTEN); exchange<<<1, 1>>>(total.p); sum_into<<<1, 32>>>(total.p); }
CASE(updated_in_place) { Block<int> a(32, UNWRITTEN); increment<<<1, 32>>>(a.p); }
CASE(stored_just_before) { Block<int> a(64, UNWRITTEN); store_then_load<<<1, 32>>>(a.p, a.p); MUST(a.read()[63] == 9); }

struct Padded { double x; char tag; };
struct Flags { unsigned low : 3, high : 5; };
__global__ void set_fields(Padded *p, Flags *flags) { p[threadIdx.x].x = 1; p[threadIdx.x].tag = 2; flags[threadIdx.x].high = 1; }
__global__ void copy_whole(Padded *out, const Padded *in) { out[threadIdx.x] = in[threadIdx.x]; }
CASE(padding_and_bit_fields) {
  Block<Padded> a(32, UNWRITTEN), b(64, UNWRITTEN), never(64, UNWRITTEN);
  Block<Flags> flags(32, UNWRITTEN);
  set_fields<<<1, 32>>>(a.p, flags.p);
  copy_whole<<<1, 32>>>(b.p, a.p);
  copy_whole<<<1, 64>>>(b.p, never.p); // moved, but not used
  a.read();
}

static void fetch(int written, int bytes) {
  char *p, host[256];
  cudaMalloc(&p, bytes);
  set_first<<<1, 256>>>(p, written);
  cudaMemcpy(host, p, bytes, cudaMemcpyDeviceToHost); // expect(fetched_with_64_unwritten): uninitialized-read severity=warning count=1 message~101 expect(fetched_wholly_unwritten): uninitialized-read severity=warning
  cudaFree(p);
}
CASE(fetched_with_63_unwritten) { fetch(101, 164); }
CASE(fetched_with_64_unwritten) { fetch(101, 165); }
CASE(fetched_wholly_unwritten) { fetch(0, 4); }

static void multiply_with_cublas(float *product) {
  Block<float> a(256);
  cublasHandle_t handle;
  float one = 1, zero = 0;
  cublasCreate(&handle);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 16, 16, 16, &one, a.p, 16, a.p, 16, &zero, product, 16);
  cublasDestroy(handle);
}
// unchecked(written_by_cublas): NVIDIA's libraries
CASE(written_by_cublas) { Block<float> in(256, UNWRITTEN), out(256); multiply_with_cublas(in.p); twice<<<1, 256>>>(out.p, in.p); }
// unchecked(allocated_after_cublas): NVIDIA's libraries
CASE(allocated_after_cublas) {
  Block<float> out(256);
  multiply_with_cublas(out.p);
  Block<float> in(256, UNWRITTEN);
  twice<<<1, 256>>>(out.p, in.p);
}

CASE(largely_unused) {
  char *p;
  cudaMalloc(&p, 1 << 20); // expect(largely_unused): unused-memory severity=note bytes=1048476
  set_first<<<1, 256>>>(p, 100);
  cudaFree(p);
}

// Its shadow lies in two allocations of the driver's, which may touch.
CASE(large_block_comes_first) { Block<char> in((680 << 20) + 1000, UNWRITTEN), out(200); set_first<<<1, 256>>>(in.p, 200); twice<<<1, 200>>>(out.p, in.p); }
