// Kernels whose results would show it if a call disturbed a register, a predicate, a uniform register, the
// lanes that run together, or work in flight. Each is given 4,096 numbers, and 128 threads.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

__constant__ unsigned factors[5] = {3, 5, 7, 11, 13}; // so that the state does not lie at the bank's start

static __device__ unsigned mix(unsigned a, unsigned b) { return (a ^ b) * 0x9E3779B1 + (a >> 15); }

KERNEL diverging(unsigned *numbers, unsigned count) {
  unsigned value = numbers[threadIdx.x];
  for (unsigned i = 0; i < count; i++) {
    if (value & 16) {
      for (unsigned j = 0; j < (value >> 30); j++) numbers[1024 + threadIdx.x] += mix(j, __activemask());
      if (value & 64) continue;
      value = mix(value, factors[blockIdx.x + i % 5]);
    } else if (value & 32) {
      value = mix(value, numbers[512 + i + count] + __popc(__activemask()));
      if (value % 11 == 0) break;
    }
    value = mix(value, __activemask());
  }
  numbers[threadIdx.x] = mix(value, __shfl_xor_sync(~0u, value, 1));
}

// The tickets show in which order the parts of a warp ran. Each part has uniform values of its own.
KERNEL taking_turns(unsigned *numbers, unsigned count) {
  __shared__ volatile unsigned tickets[4];
  volatile unsigned *ticket = &tickets[threadIdx.x / 32];
  unsigned value = numbers[threadIdx.x];
  *ticket = 0;
  __syncwarp();
  if (value & 4) {
    if (value & 8) {
      value = mix(value, *ticket + __popc(__activemask()) * count);
      *ticket = *ticket * 3 + 1;
    } else {
      *ticket = *ticket * 5 + 2;
      value += *ticket ^ factors[count % 5];
    }
  } else {
    value -= *ticket * (count + gridDim.x) + __ffs(__activemask());
    *ticket = *ticket * 7 + 3;
    numbers[256 + threadIdx.x] = *ticket;
  }
  numbers[threadIdx.x] = value;
}

// Lanes of one warp wait for each other, so the compiler makes them yield.
KERNEL locking(unsigned *numbers, unsigned count) {
  __shared__ unsigned lock;
  __shared__ volatile unsigned sum;
  if (threadIdx.x == 0) lock = 0, sum = 0;
  __syncthreads();
  if (threadIdx.x % 8 == 0 && threadIdx.x < 64) {
    for (unsigned tries = 0; atomicCAS(&lock, 0, 1) && tries < 1000; tries++) {
    }
    sum = sum + numbers[threadIdx.x] * count;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  numbers[128 + threadIdx.x] = sum;
}

static __device__ __noinline__ unsigned walk(const unsigned *table, unsigned value) {
  for (unsigned steps = value % 3; steps; steps--) value = mix(value, table[value % 8]);
  return value;
}

KERNEL calling(unsigned *numbers, unsigned count) {
  unsigned table[8];
  for (unsigned i = 0; i < 8; i++) table[i] = numbers[256 + i + count];
  unsigned value = numbers[threadIdx.x];
  if (value & 1) value = walk(table, value);
  if (value & 2) value = walk(table, ~value) + 1;
  numbers[threadIdx.x] = value + __shfl_xor_sync(~0u, value, 3);
}

KERNEL multiplying(unsigned *numbers, unsigned) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half tile[256];
  for (unsigned i = threadIdx.x; i < 256; i += blockDim.x) tile[i] = __uint2half_rn(numbers[i] % 8);
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 1);
  load_matrix_sync(a, tile, 16);
  load_matrix_sync(b, tile, 16);
  for (int i = 0; i < 3; i++) mma_sync(sum, a, b, sum);
  store_matrix_sync((float *)numbers + 256 * (1 + threadIdx.x / 32), sum, 16, mem_row_major);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
KERNEL multiplying_in_the_background(unsigned *numbers, unsigned count) {
  __shared__ __align__(128) half tile[2048];
  for (unsigned i = threadIdx.x; i < 2048; i += blockDim.x) tile[i] = __uint2half_rn(numbers[i] % 8);
  asm volatile("fence.proxy.async;");
  __syncthreads();
  unsigned long long matrix = (__cvta_generic_to_shared(tile) & 0x3FFFF) >> 4 | 8ull << 16 | 16ull << 32;
  float sum[4] = {};
  unsigned value = numbers[threadIdx.x];
  asm volatile("wgmma.fence.sync.aligned;");
  for (int i = 0; i < 4; i++) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "l"(matrix));
    numbers[3072 + i * 128 + threadIdx.x] = value = mix(value, count);
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  for (int i = 0; i < 4; i++) numbers[2048 + i * 128 + threadIdx.x] = __float_as_uint(sum[i]);
}
#endif
