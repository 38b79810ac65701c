// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -O2 -lineinfo -arch=sm_90 -rdc=true
// options: --kernels
#include "device_block.h"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <signal.h>
#include <unistd.h>

namespace cg = cooperative_groups;

__global__ void some_arrive(int *p, int arriving) {
  if (threadIdx.x < arriving) {
    p[threadIdx.x + 128] = 1;
    __syncthreads(); // expect(half_a_warp): barrier-misuse count=16 expect(one_warp_of_two): barrier-misuse count=32
  }
  p[threadIdx.x] = 1;
  __syncthreads();
  p[blockDim.x - 1 - threadIdx.x] += 1;
}
CASE(all_arrive) { Block<int> a(256); some_arrive<<<1, 50>>>(a.p, 50); MUST(a.read()[49] == 2); }
CASE(none_arrive) { Block<int> a(256); some_arrive<<<1, 64>>>(a.p, 0); MUST(a.read()[0] == 2); }
CASE(half_a_warp) { Block<int> a(256); some_arrive<<<1, 32>>>(a.p, 16); }
CASE(one_warp_of_two) { Block<int> a(256); some_arrive<<<1, 64>>>(a.p, 32); }

__global__ void leave_early(int *p, int staying, int rounds, int extra) {
  if (threadIdx.x >= staying) return;
  #pragma unroll 1
  for (int i = 0; i < rounds + (threadIdx.x < extra); i++) {
    p[threadIdx.x] += 1;
    __syncthreads(); // expect(loop_of_uneven_length): barrier-misuse
  }
  p[threadIdx.x + 128] = __syncthreads_count(p[staying - 1 - threadIdx.x] > 0);
}
CASE(threads_leave_before_barrier) { Block<int> a(256); leave_early<<<1, 96>>>(a.p, 50, 3, 0); MUST(a.read()[128] == 50); }
CASE(loop_of_uneven_length) { Block<int> a(256); leave_early<<<1, 96>>>(a.p, 96, 3, 40); }

// The other kind of barrier is made for warps that take different ways.
__global__ void specialised_warps(int *p) {
  if (threadIdx.x < 32) {
    p[0] = 5;
    __barrier_sync(0);
  } else {
    __barrier_sync(0);
    p[threadIdx.x] = p[0];
  }
  __syncthreads();
}
CASE(warps_with_different_jobs) { Block<int> a(64); specialised_warps<<<1, 64>>>(a.p); MUST(a.read()[63] == 5); }

__global__ void first_lanes(int *p, int lanes) {
  if (threadIdx.x < lanes) __syncwarp(0xffff); // expect(lane_outside_its_mask): barrier-misuse message~0x0000ffff count=1
  p[threadIdx.x] = 1;
}
CASE(lanes_inside_their_mask) { Block<int> a(32); first_lanes<<<1, 32>>>(a.p, 16); }
CASE(lane_outside_its_mask) { Block<int> a(32); first_lanes<<<1, 32>>>(a.p, 17); OK(cudaDeviceSynchronize()); }

__global__ void halves(int *p, unsigned low, unsigned high) {
  unsigned mask = threadIdx.x < 16 ? low : high;
  p[threadIdx.x] = __shfl_xor_sync(mask, threadIdx.x, 1); // expect(masks_disagree): barrier-misuse message~0xffff0000
}
CASE(masks_agree) { Block<int> a(32); halves<<<1, 32>>>(a.p, 0xffff, 0xffff0000); MUST(a.read()[30] == 31); }
CASE(masks_disagree) { Block<int> a(32); halves<<<1, 32>>>(a.p, 0xffffffff, 0xffff0000); OK(cudaDeviceSynchronize()); }

__global__ void barrier_or_warp(int *p, int arriving) {
  if (threadIdx.x < arriving) {
    p[threadIdx.x] = 1;
    __syncthreads(); // expect(half_at_barrier_half_at_syncwarp): barrier-misuse message~wait
  } else {
    p[threadIdx.x] = 2;
    __syncwarp();
  }
  p[threadIdx.x + 64] = p[threadIdx.x ^ 1];
}
CASE(one_warp_at_barrier_one_leaves) { Block<int> a(128); barrier_or_warp<<<1, 50>>>(a.p, 32); MUST(a.read()[64 + 49] == 2); }
CASE(half_at_barrier_half_at_syncwarp) { Block<int> a(128); barrier_or_warp<<<1, 32>>>(a.p, 16); OK(cudaDeviceSynchronize()); }

// The upper half may first wait by itself.
__global__ void two_ways(int *p, unsigned upper_mask, int rounds) {
  for (int i = 0; i < rounds; i++)
    if (threadIdx.x % 32 < 16) {
      atomicAdd(p, 1);
      __syncwarp(); // expect(masks_disagree_in_two_places): barrier-misuse
    } else {
      __syncwarp(upper_mask);
      atomicAdd(p + 1, 1);
      __syncwarp();
    }
  __syncthreads();
}
CASE(lanes_meet_from_two_places) { Block<int> a(2); two_ways<<<300, 256>>>(a.p, 0xffff0000, 20); MUST(a.read()[1] == 300 * 128 * 20); }
CASE(masks_disagree_in_two_places) { Block<int> a(2); two_ways<<<1, 32>>>(a.p, 0xffff0001, 1); OK(cudaDeviceSynchronize()); }

__global__ void in_groups(int *p) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int sum = cg::reduce(tile, 1, cg::plus<int>());
  if (threadIdx.x % 3 == 0) sum += cg::reduce(cg::coalesced_threads(), 0, cg::plus<int>());
  p[threadIdx.x] = sum;
}
CASE(cooperative_groups) { Block<int> a(64); in_groups<<<1, 64>>>(a.p); MUST(a.read()[63] == 8); }

__global__ void fault_then_hang(volatile int *p) {
  if (threadIdx.x < 17) __syncwarp(0xffff); // expect(killed_while_hanging): barrier-misuse
  for (long long start = clock64(); !*p && clock64() - start < 8000000000;) {} // it gives up after some seconds
}
// may-die(killed_while_hanging)
CASE(killed_while_hanging) {
  Block<int> a(1);
  fault_then_hang<<<1, 32>>>(a.p);
  alarm(1);
  cudaDeviceSynchronize();
}

__global__ void fault_then_trap() {
  if (threadIdx.x < 17) __syncwarp(0xffff); // expect(trap_after_the_fault): barrier-misuse
  if (threadIdx.x == 16) __trap();
}
CASE(trap_after_the_fault) {
  fault_then_trap<<<1, 32>>>();
  MUST(cudaDeviceSynchronize()); // expect(trap_after_the_fault): api-error
}

// One warp logs the fault, and any of the others may be first to trap.
__global__ void all_fault_then_trap() {
  if (threadIdx.x % 32 < 17) __syncwarp(0xffff); // expect(trap_in_every_warp): barrier-misuse
  if (threadIdx.x % 32 == 16) __trap();
}
CASE(trap_in_every_warp) {
  all_fault_then_trap<<<100, 1024>>>();
  MUST(cudaDeviceSynchronize()); // expect(trap_in_every_warp): api-error
}
