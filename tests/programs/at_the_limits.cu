// A correct program that leaves the checks no slack: in registers, in stack, or in time behind a running
// kernel.
#include <cooperative_groups.h>
#include <cstdio>

constexpr int THREADS = 1024;
constexpr int DEPTH = 28;                       // the frames then take most of the usual 1,024 bytes
constexpr long long PATIENCE = 4'000'000'000ll; // in clock cycles

__device__ __noinline__ int weigh(int *values, int left);
__device__ int (*volatile weigh_again)(int *, int) = weigh;

__device__ __noinline__ int weigh(int *values, int left) {
  if (!left) return 0;
  values[left] = values[values[left - 1]] + values[values[left + 1]] * values[values[left + 2]];
  return weigh_again(values, left - 1) ^ left;
}

__global__ void recurse(int *values, volatile int *flag) {
  *flag = 1 + weigh_again(values, DEPTH);
  __threadfence_system();
}

__global__ void await(volatile int *flag, int *gave_up) {
  long long start = clock64();
  while (!*flag && clock64() - start < PATIENCE) continue;
  *gave_up = !*flag;
}

__global__ void meet(int *counts, const int *zeros) {
  int held = zeros[threadIdx.x % 8] + zeros[zeros[blockIdx.x % 8]];
  atomicAdd(counts, 1 + held);
  cooperative_groups::this_grid().sync();
  if (!threadIdx.x && !blockIdx.x) counts[1] = counts[0];
}

int main() {
  int *values, *counts, *shared;
  cudaMalloc(&values, 64 * sizeof(int));
  cudaMemset(values, 0, 64 * sizeof(int));
  cudaMalloc(&counts, 2 * sizeof(int));
  cudaMemset(counts, 0, 2 * sizeof(int));
  cudaMallocHost(&shared, 2 * sizeof(int));
  shared[0] = shared[1] = 0;
  cudaStream_t streams[2];
  for (auto &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaDeviceSynchronize();

  cudaFuncAttributes attributes; // loading the kernel later would wait for the one that runs, natively too
  cudaFuncGetAttributes(&attributes, recurse);
  await<<<1, 1, 0, streams[0]>>>(shared, shared + 1);
  recurse<<<1, 1, 0, streams[1]>>>(values, shared);
  printf("recursion: %s, ", cudaGetErrorName(cudaDeviceSynchronize()));
  size_t stack_bytes;
  cudaDeviceGetLimit(&stack_bytes, cudaLimitStackSize);
  printf("result %d, gave up %d, stack %zu\n", shared[0], shared[1], stack_bytes);

  // As many threads as the GPU can hold, without asking how many of this kernel's it can.
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  int blocks = gpu.multiProcessorCount * (gpu.maxThreadsPerMultiProcessor / THREADS);
  void *arguments[] = {&counts, &values};
  cudaError_t launched = cudaLaunchCooperativeKernel((void *)meet, blocks, THREADS, arguments);
  cudaMemcpy(shared, counts, 2 * sizeof(int), cudaMemcpyDeviceToHost);
  printf("grid: %s, all met %d\n", cudaGetErrorName(launched), shared[1] == blocks * THREADS);

  for (auto stream : streams) cudaStreamDestroy(stream);
  cudaFreeHost(shared);
  cudaFree(counts);
  cudaFree(values);
}
