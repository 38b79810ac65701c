// build: nvcc -g -O2 -lineinfo -arch=sm_90
// options: --kernels
#include "../../include/gputally.h"
#include "device_block.h"

#include <csignal>

__global__ void left_neighbour(float *out, const float *in, int first) {
  int i = first + threadIdx.x;
  out[threadIdx.x] = in[i - 1]; // expect(before_a_large_first_block): out-of-bounds message~before hint~negative
}
CASE(before_a_large_first_block) { Block<float> in(1 << 18), out(32); left_neighbour<<<1, 32>>>(out.p, in.p, 0); }
CASE(from_the_second_element) { Block<float> in(1 << 18), out(32); left_neighbour<<<1, 32>>>(out.p, in.p, 1); }

__global__ void at_row(float *out, int row, int columns) {
  out[(row + (int)blockIdx.x) * columns + (int)threadIdx.x] = 1; // expect(index_overflows): out-of-bounds hint~32-bit count=256000
}
__global__ void before_unsigned(float *out) {
  out[threadIdx.x - 1] = 1; // expect(unsigned_index_wraps): out-of-bounds hint~unsigned
}
__global__ void store_at(float *out, long i) {
  out[i] = 1; // expect(index_overflows): out-of-bounds message~1024 expect(killed_after_an_event): out-of-bounds
}
CASE(index_overflows) {
  Block<float> out(256);
  at_row<<<1000, 256>>>(out.p, 50000, 50000);
  store_at<<<1, 1>>>(out.p, 256);
  OK(cudaDeviceSynchronize());
}
CASE(index_fits) { Block<float> out(256 * 1000); at_row<<<1000, 256>>>(out.p, 0, 256); MUST(out.read().back() == 1); }
CASE(unsigned_index_wraps) { Block<float> out(32); before_unsigned<<<1, 32>>>(out.p); OK(cudaDeviceSynchronize()); }

// A shifted pointer lies in one of our blocks, and leads to memory that has no shadow.
__device__ float table[4];
CASE(shifted_from_a_device_variable) {
  Block<float> other(256);
  float *address, first;
  OK(cudaGetSymbolAddress((void **)&address, table));
  store_at<<<1, 1>>>(other.p + 8, address - (other.p + 8));
  OK(cudaMemcpyFromSymbol(&first, table, sizeof first));
  MUST(first == 1);
}
CASE(shifted_from_registered_memory) {
  Block<float> other(256);
  std::vector<float> host(1 << 20);
  float *address;
  OK(cudaHostRegister(host.data(), 4 << 20, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&address, host.data(), 0));
  store_at<<<1, 1>>>(other.p, address + 5 - other.p);
  OK(cudaDeviceSynchronize());
  cudaHostUnregister(host.data());
  MUST(host[5] == 1);
}

// may-die(killed_after_an_event)
CASE(killed_after_an_event) {
  Block<float> out(256);
  cudaEvent_t done;
  cudaEventCreate(&done);
  store_at<<<1, 1>>>(out.p, 256);
  cudaEventRecord(done);
  cudaEventSynchronize(done);
  raise(SIGKILL);
}

__global__ void store_then_spin(float *out, int i, volatile int *has_stored) {
  out[i + threadIdx.x] = 1; // expect(killed_while_the_kernel_runs): out-of-bounds
  __syncthreads();
  *has_stored = 1;
  for (long long start = clock64(); clock64() - start < 2000000000;) {}
}
// may-die(killed_while_the_kernel_runs)
CASE(killed_while_the_kernel_runs) {
  Block<float> out(256);
  int *has_stored;
  OK(cudaMallocHost(&has_stored, sizeof *has_stored));
  *has_stored = 0;
  store_then_spin<<<1, 256>>>(out.p, 1, has_stored);
  while (!*(volatile int *)has_stored) {}
  raise(SIGKILL);
}

__global__ void trap_beside_a_fault(float *out, int i) {
  __syncthreads();
  if (threadIdx.x == 32) __trap();
  if (threadIdx.x == 0) out[i] = 1; // expect(another_thread_traps): out-of-bounds
}
CASE(another_thread_traps) {
  Block<float> out(256);
  trap_beside_a_fault<<<1, 64>>>(out.p, 256);
  MUST(cudaDeviceSynchronize()); // expect(another_thread_traps): api-error
}

// An array whose indices start at `first`.
__global__ void fill_from(float *shifted, long first, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) shifted[first + i] = 1; // expect(shifted_into_the_middle_of_another_block): out-of-bounds severity=warning hint~shifted expect(shifted_to_the_start_of_another_block): out-of-bounds severity=warning expect(tiles_of_a_pool): out-of-bounds severity=warning expect(overrun_through_two_pieces): out-of-bounds expect(overrun_through_the_padding): out-of-bounds expect(overrun_into_the_next_piece): out-of-bounds expect(pieces_reached_from_the_arenas_start): out-of-bounds severity=warning
}
__global__ void set_edge(float *shifted, long first) {
  shifted[first] = 2; // expect(shifted_to_the_start_of_another_block): out-of-bounds severity=warning
}
CASE(shifted_into_the_middle_of_another_block) {
  Block<float> other(4096), array(4096);
  long first = array.p - (other.p + 100);
  fill_from<<<1, 256>>>(array.p - first, first, 10);
  MUST(array.read()[9] == 1);
}
CASE(shifted_to_the_start_of_another_block) {
  Block<float> other(4096), array(4096);
  long first = array.p - other.p;
  set_edge<<<1, 1>>>(array.p - first, first);
  OK(cudaDeviceSynchronize());
  fill_from<<<16, 256>>>(array.p - first, first, 4096);
  MUST(array.read()[4095] == 1);
}
CASE(overrun_through_the_padding) { Block<float> a(256), b(4096); fill_from<<<16, 256>>>(a.p, 0, 4096); }

// Five pieces of 256 elements, one after the other.
struct Pool : Block<float> {
  Pool() : Block<float>(1 << 16) { for (int i = 0; i < 5; i++) gputally_pool_alloc(piece(i), 256 * sizeof(float)); }
  ~Pool() { cudaDeviceSynchronize(); gputally_pool_clear(p, n * sizeof(float)); }
  float *piece(int i) { return p + 256 * i; }
};
CASE(tiles_of_a_pool) {
  Pool pool;
  for (int tile = 0; tile < 4; tile++) fill_from<<<1, 256>>>(pool.piece(1 + tile) - 256 * tile, 256 * tile, 256);
}
CASE(overrun_into_the_next_piece) { Pool pool; fill_from<<<2, 256>>>(pool.piece(1), 0, 260); }
CASE(overrun_through_two_pieces) { Pool pool; fill_from<<<3, 256>>>(pool.piece(1), 0, 768); }
CASE(pieces_reached_from_the_arenas_start) { Pool pool; fill_from<<<5, 256>>>(pool.p, 0, 1280); }
