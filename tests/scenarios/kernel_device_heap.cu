// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -G -arch=sm_90 -rdc=true
// options: --kernels
#include "device_block.h"

__global__ void allocate(char **blocks, size_t bytes) { blocks[threadIdx.x] = (char *)malloc(bytes); }
__global__ void store_at(char **blocks, long i) {
  blocks[threadIdx.x][i] = 1; // expect(one_byte_past): out-of-bounds message~heap count=32 expect(past_a_whole_number_of_words): out-of-bounds count=32 expect(before_the_start): out-of-bounds expect(past_a_block_of_several_pages): out-of-bounds expect(past_a_block_that_replaced_a_longer_one): out-of-bounds expect(used_after_free): use-after-free message~heap
}
__global__ void release(char **blocks, long shift) {
  free(blocks[threadIdx.x] + shift); // expect(freed_twice): bad-release message~gone expect(freed_in_the_middle): bad-release message~start expect(hosts_block_freed): bad-release message~start
}

static void use(size_t bytes, long index, int threads = 32) {
  Block<char *> blocks(threads);
  allocate<<<1, threads>>>(blocks.p, bytes);
  for (char *block : blocks.read()) MUST(block);
  store_at<<<1, threads>>>(blocks.p, index);
  release<<<1, threads>>>(blocks.p, 0);
  OK(cudaDeviceSynchronize());
}

CASE(first_and_last_bytes) {
  for (size_t bytes : {1, 15, 16, 64, 101, 4096, 50000}) use(bytes, 0), use(bytes, bytes - 1);
  use(5 << 20, (5 << 20) - 1, 1);
}
CASE(one_byte_past) { use(101, 101); }
CASE(past_a_whole_number_of_words) { use(64, 64); }
CASE(before_the_start) { use(64, -1); }
CASE(past_a_block_of_several_pages) { use(5 << 20, 5 << 20, 1); }
CASE(past_a_block_that_replaced_a_longer_one) { use(64, 63, 1); use(48, 48, 1); }

CASE(used_after_free) {
  Block<char *> blocks(1);
  allocate<<<1, 1>>>(blocks.p, 100);
  release<<<1, 1>>>(blocks.p, 0);
  store_at<<<1, 1>>>(blocks.p, 99);
}
CASE(freed_twice) {
  Block<char *> blocks(1);
  allocate<<<1, 1>>>(blocks.p, 100);
  for (int i = 0; i < 2; i++) release<<<1, 1>>>(blocks.p, 0);
  OK(cudaDeviceSynchronize());
}
CASE(freed_in_the_middle) {
  Block<char *> blocks(1);
  allocate<<<1, 1>>>(blocks.p, 100);
  release<<<1, 1>>>(blocks.p, 16);
  OK(cudaDeviceSynchronize());
}
CASE(hosts_block_freed) {
  Block<char *> blocks(1);
  OK(cudaMemcpy(blocks.p, &blocks.p, sizeof blocks.p, cudaMemcpyHostToDevice));
  release<<<1, 1>>>(blocks.p, 0);
  OK(cudaDeviceSynchronize());
}
CASE(null_freed) { Block<char *> blocks(1); release<<<1, 1>>>(blocks.p, 0); OK(cudaDeviceSynchronize()); }

// The threads take over each other's memory, and some find the heap full.
__global__ void churn(int *sums, int extra) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < 4; round++) {
    int length = 1 + (thread * 7 + round * 13) % 300;
    volatile int *values = new int[length];
    if (!values) continue;
    for (int i = 0; i < length; i++) values[i] = i;
    sums[thread] += values[length - 1 + extra]; // expect(past_an_array_from_new): out-of-bounds
    delete[] values;
  }
}
CASE(blocks_come_and_go) { Block<int> sums(64 * 128); churn<<<64, 128>>>(sums.p, 0); OK(cudaDeviceSynchronize()); }
CASE(past_an_array_from_new) { Block<int> sums(32); churn<<<1, 32>>>(sums.p, 1); }

// options(allocated_by_a_kernel_without_checks): --kernel-filter store_at --kernel-filter release
// unchecked(allocated_by_a_kernel_without_checks): the device's malloc and free
CASE(allocated_by_a_kernel_without_checks) { use(100, 99); }

CASE(larger_heap) {
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 100000000));
  use(2500000, 2499999);
}
