// Kernels that between them have all that a cubin can describe. Each takes 64 numbers and a choice, and runs
// in one thread block of 32. With -DBARE there is only the first, so the cubin has no constants and no data.

// grow.c makes a kernel read the constant that it adds, in place of this number. Its halves are NaNs, so the
// compiler does not load it by arithmetic on halves.
#define PLACEHOLDER 0x7fed7fed

extern "C" __global__ void placeholder(int *numbers, int choice) { numbers[threadIdx.x] = PLACEHOLDER; }

#ifndef BARE
#include <cassert>

__constant__ int primes[5] = {2, 3, 5, 7, 11};
__device__ int bonus = 3;

__device__ __noinline__ int pick(int *numbers, int choice) {
  int copies[8];
  for (int i = 0; i < 8; i++) copies[i] = numbers[32 + i];
  return copies[choice & 7];
}

__device__ __noinline__ int triple(int *numbers, int choice) { return numbers[32 + choice] * 3; }
__device__ int (*pointers[2])(int *, int) = {pick, triple};

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__device__ __forceinline__ void count(int *counter) {
  atomicAdd(counter, 1); // LINE: count
}

extern "C" __global__ void inlined(int *numbers, int choice) {
  count(numbers + choice); // LINE: inlined
}

extern "C" __global__ __launch_bounds__(128) void direct(int *numbers, int choice) {
  __shared__ int tile[32];
  tile[threadIdx.x] = pick(numbers, choice + threadIdx.x) + primes[choice];
  __syncthreads();
  numbers[threadIdx.x] = tile[31 - threadIdx.x] + __shfl_sync(~0u, tile[threadIdx.x], 1) + bonus;
}

extern "C" __global__ void indirect(int *numbers, int choice) {
  assert(choice < 2);
  numbers[threadIdx.x] = pointers[choice](numbers, choice);
}

extern "C" __global__ void recursive(int *numbers, int choice) {
  numbers[threadIdx.x] = fibonacci(choice + 6);
}

extern "C" __global__ void jump_table(int *numbers, int choice) {
  int *own = numbers + threadIdx.x;
  switch (*own % 8) {
  case 0: own[32] = 3; break;
  case 1: own[0] *= 3; break;
  case 2: own[32] += own[0]; break;
  case 3: own[0] = choice; break;
  case 4: own[32] /= choice; break;
  case 5: own[0] -= choice; break;
  case 6: own[32] ^= choice; break;
  case 7: own[0] |= 64 * choice; break;
  }
}
#endif
