// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -G -arch=sm_90
// options: --kernels
#include "../../include/gputally.h"
#include "device_block.h"

__global__ void store_at(int *p, long i) {
  p[i] = 1; // expect(into_another_block): out-of-bounds message~another expect(into_another_block_from_the_middle): out-of-bounds message~another severity=warning expect(into_another_block_in_a_graph): out-of-bounds message~another expect(into_another_block_after_many_launches): out-of-bounds count=1 expect(into_the_next_piece): out-of-bounds message~another expect(past_the_last_piece): out-of-bounds message~256 expect(piece_given_back): use-after-free expect(piece_of_a_cleared_arena): use-after-free expect(piece_given_out_smaller): out-of-bounds count=1 expect(freed_after_many_launches): use-after-free
}

CASE(into_another_block) {
  int *a, *b;
  cudaMalloc(&a, 1024); // relate(into_another_block): acquired
  cudaMalloc(&b, 65536); // relate(into_another_block): other-block
  store_at<<<1, 1>>>(a, b + 5000 - a);
  cudaFree(a);
  cudaFree(b);
}
CASE(into_another_block_from_the_middle) { Block<int> a(1 << 20), b(256); store_at<<<1, 1>>>(a.p + 100, b.p - a.p); }
CASE(into_another_block_after_many_launches) {
  Block<int> a(256), b(256);
  for (int i = 0; i < 256; i++) store_at<<<1, 1>>>(a.p, i);
  store_at<<<1, 1>>>(a.p, b.p + 100 - a.p);
}
CASE(into_another_block_in_a_graph) {
  Block<int> a(256), b(256);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamCreate(&stream);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  store_at<<<1, 1, 0, stream>>>(a.p, b.p + 100 - a.p);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&exec, graph, 0));
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaDeviceSynchronize());
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}
CASE(freed_after_many_launches) {
  int *middle;
  { Block<int> a(256); middle = a.p + 8; for (int i = 0; i < 10; i++) store_at<<<1, 1>>>(middle, i); }
  store_at<<<1, 1>>>(middle, 0);
}

CASE(one_based) { Block<int> a(256), b(256); store_at<<<1, 1>>>(b.p - 1, 256); MUST(b.read()[255] == 1); }
CASE(one_based_from_inside_another_block) {
  Block<int> a(4000), b(4000);
  store_at<<<1, 1>>>(b.p - 500, 500);
  MUST(b.read()[0] == 1);
}
CASE(from_the_end) { Block<int> a(256); store_at<<<1, 1>>>(a.p + 256, -256); MUST(a.read()[0] == 1); }

__global__ void store_in_either(int *a, int *b) { (threadIdx.x % 2 ? a : b)[threadIdx.x] = 1; }
CASE(chosen_between_two) { Block<int> a(64), b(64); store_in_either<<<1, 64>>>(a.p, b.p); MUST(a.read()[1] && b.read()[0]); }

__global__ void store_by_distance(int *a, int *b) {
  long apart = b - a;
  asm volatile("" : "+l"(apart));
  a[apart + threadIdx.x] = 1;
}
CASE(difference_added_back) { Block<int> a(64), b(64); store_by_distance<<<1, 64>>>(a.p, b.p); MUST(b.read()[63]); }

// The first launches write all but one element, which a survey must not pass over.
__global__ void fill_but(int *p, int hole) { if (threadIdx.x + blockIdx.x * blockDim.x != hole) p[threadIdx.x + blockIdx.x * blockDim.x] = 1; }
__global__ void twice(int *out, const int *p) {
  out[threadIdx.x + blockIdx.x * blockDim.x] = 2 * p[threadIdx.x + blockIdx.x * blockDim.x]; // expect(hole_outlasts_surveys): uninitialized-read count=1
}
static void read_after_surveys(int hole) {
  Block<int> a(1 << 20, UNWRITTEN), out(1 << 20);
  for (int i = 0; i < 9; i++) fill_but<<<4096, 256>>>(a.p, hole);
  twice<<<4096, 256>>>(out.p, a.p);
}
CASE(hole_outlasts_surveys) { read_after_surveys(777777); }
CASE(no_hole) { read_after_surveys(-1); }

struct Arena : Block<int> {
  Arena() : Block<int>(1 << 16) {}
  ~Arena() { gputally_pool_clear(p, n * sizeof(int)); }
};

CASE(pieces_used_rightly) {
  Arena arena;
  for (int i = 0; i < 200; i++) { // each is given back while its kernel may not have begun
    gputally_pool_alloc(arena.p, (200 - i) * sizeof(int));
    store_at<<<1, 1>>>(arena.p, 199 - i);
    gputally_pool_free(arena.p);
  }
  gputally_pool_alloc(arena.p, 256);
  gputally_pool_alloc(arena.p + 64, 256);
  store_at<<<1, 1>>>(arena.p + 63, 1); // one-based
}
CASE(into_the_next_piece) {
  Arena arena;
  gputally_pool_alloc(arena.p + 64, 256); // relate(into_the_next_piece): acquired
  gputally_pool_alloc(arena.p + 128, 256); // relate(into_the_next_piece): other-block
  store_at<<<1, 1>>>(arena.p + 64, 64);
  cudaDeviceSynchronize();
}
CASE(past_the_last_piece) { Arena arena; gputally_pool_alloc(arena.p + 64, 256); store_at<<<1, 1>>>(arena.p + 64, 64); }
CASE(piece_given_back) {
  Arena arena;
  gputally_pool_alloc(arena.p + 64, 256); // relate(piece_given_back): acquired
  store_at<<<1, 1>>>(arena.p + 64, 0);
  gputally_pool_free(arena.p + 64); // relate(piece_given_back): freed
  store_at<<<1, 1>>>(arena.p + 64, 0);
}
CASE(piece_of_a_cleared_arena) {
  Arena arena;
  gputally_pool_alloc(arena.p + 64, 256);
  gputally_pool_clear(arena.p, 4096);
  store_at<<<1, 1>>>(arena.p + 64, 0);
}
CASE(piece_given_out_smaller) {
  Arena arena;
  for (int bytes : {256, 128, 256}) {
    gputally_pool_alloc(arena.p, bytes);
    store_at<<<1, 1>>>(arena.p, 63);
    gputally_pool_free(arena.p);
  }
}

__global__ void clear_range(int *first, int *last) { while (last != first) *--last = 0; *first = 0; }
CASE(range_that_ends_at_the_next_piece) {
  Arena arena;
  gputally_pool_alloc(arena.p, 256);
  gputally_pool_alloc(arena.p + 64, 256);
  clear_range<<<1, 1>>>(arena.p, arena.p + 64);
}

// -G makes a call of each.
__global__ void count_twice(int *p, int i) {
  atomicAdd(&p[0], 1);
  atomicAdd(&p[i], 1); // expect(second_atomic_past): out-of-bounds count=1
}
CASE(both_atomics_inside) { Block<int> a(8); count_twice<<<1, 1>>>(a.p, 0); MUST(a.read()[0] == 2); }
CASE(second_atomic_past) { Block<int> a(8); count_twice<<<1, 1>>>(a.p, 8); }

// The lane at fault falls behind its warp.
__global__ void barriers_after_a_fault(int *p, int *out, int count, int rounds, int more_below) {
  int sum = 0;
  for (int i = threadIdx.x; i < 1000000; i += blockDim.x) {
    if (i >= count) break;
    sum += p[i - 1]; // expect(fault_before_right_barriers): out-of-bounds
  }
#pragma unroll 1
  for (int i = 0; i < rounds + (threadIdx.x < more_below); i++) {
    out[threadIdx.x] = i;
    __syncthreads();
  }
  out[threadIdx.x] = sum;
  __syncthreads();
  out[threadIdx.x] += 1;
}
CASE(fault_before_right_barriers) { Block<int> a(700), out(96); barriers_after_a_fault<<<1, 96>>>(a.p, out.p, 700, 2, 0); }
