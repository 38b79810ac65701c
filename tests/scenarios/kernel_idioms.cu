// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -G -arch=sm_90
// options: --kernels
// Correct programs that look faulty. None may have a finding, or another result.
#include "../../include/gputally.h"
#include "device_block.h"

#include <cooperative_groups.h>
#include <stdint.h>
#include <thread>

namespace cg = cooperative_groups;

template <class T> static void fill(Block<T> &block, T value) {
  std::vector<T> host(block.n, value);
  OK(cudaMemcpy(block.p, host.data(), block.n * sizeof(T), cudaMemcpyHostToDevice));
}

// Shared memory that is loaded unwritten, and then thrown away.

__global__ void double_or_zero(int *out, int n) {
  __shared__ int tile[64];
  int t = threadIdx.x;
  if (t < n) tile[t] = t;
  __syncthreads();
  int value = tile[t];
  out[t] = t < n ? 2 * value : 0;
}
CASE(garbage_not_chosen) { Block<int> out(64); double_or_zero<<<1, 64>>>(out.p, 10); MUST(out.read()[9] == 18 && !out.read()[10]); }

__global__ void sum_of_warps(int *out) {
  __shared__ int sums[32];
  int lane = threadIdx.x % 32, value = 1;
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (!lane) sums[threadIdx.x / 32] = value;
  __syncthreads();
  value = sums[lane];
  for (int step = blockDim.x / 64; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (!threadIdx.x) *out = value;
}
CASE(garbage_in_idle_lanes) { Block<int> out(1); sum_of_warps<<<1, 128>>>(out.p); MUST(out.read()[0] == 128); }

template <class T> __global__ void sum_in_one_warp(int *out) {
  __shared__ int room[64];
  T *sums = room;
  int t = threadIdx.x, value = sums[t] = 1;
  __syncwarp();
  for (int step = 16; step; step /= 2) {
    value += sums[t + step];
    __syncwarp();
    sums[t] = value;
    __syncwarp();
  }
  if (!t) *out = value;
}
CASE(garbage_in_a_warps_reduction) {
  Block<int> out(2);
  sum_in_one_warp<int><<<1, 32>>>(out.p);
  sum_in_one_warp<volatile int><<<1, 32>>>(out.p + 1);
  MUST(out.read()[0] == 32 && out.read()[1] == 32);
}

__global__ void multiply(float *c, const float *a, const float *b, int rows) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  if (y < rows) left[y][x] = a[y * 16 + x];
  right[y][x] = b[y * 16 + x];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
  __syncthreads();
  if (y < rows) c[y * 16 + x] = sum;
}
CASE(garbage_in_rows_past_the_edge) {
  Block<float> a(80), b(256), c(80);
  fill(a, 1.f), fill(b, 2.f);
  multiply<<<1, dim3(16, 16)>>>(c.p, a.p, b.p, 5);
  MUST(c.read()[79] == 32);
}

struct Flags { unsigned kind : 3, depth : 5; };
__global__ void set_fields(int *out, int kind) {
  __shared__ Flags flags[64];
  flags[threadIdx.x].kind = kind;
  __syncthreads();
  out[threadIdx.x] = flags[63 - threadIdx.x].kind;
}
CASE(bit_fields_in_shared_memory) { Block<int> out(64); set_fields<<<1, 64>>>(out.p, 2); MUST(out.read()[0] == 2); }

struct Hit { double time; int id; };
__global__ void stage_hits(Hit *out) {
  __shared__ Hit hits[64];
  hits[threadIdx.x].time = 1;
  hits[threadIdx.x].id = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = hits[63 - threadIdx.x];
}
CASE(padding_at_a_structures_end) { Block<Hit> out(64); stage_hits<<<1, 64>>>(out.p); MUST(out.read()[0].id == 63); }

struct List { int count, items[8]; };
__global__ void stage_lists(List *out) {
  __shared__ List lists[32];
  lists[threadIdx.x].count = 1;
  lists[threadIdx.x].items[0] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = lists[31 - threadIdx.x];
}
CASE(structure_partly_filled) { Block<List> out(32); stage_lists<<<1, 32>>>(out.p); MUST(out.read()[0].items[0] == 31); }

__global__ void move_tile(int *out, int n) {
  __shared__ int first[64], second[64];
  int t = threadIdx.x;
  if (t < n) first[t] = t;
  __syncthreads();
  second[t] = first[63 - t];
  __syncthreads();
  if (t < n) out[t] = second[63 - t];
}
CASE(garbage_copied_within_shared_memory) { Block<int> out(10); move_tile<<<1, 64>>>(out.p, 10); MUST(out.read()[9] == 9); }

__global__ void load_ahead(int *out, int n) {
  __shared__ int tile[65];
  if (threadIdx.x < n) tile[threadIdx.x] = 1;
  __syncthreads();
  int sum = 0, next = tile[threadIdx.x / 64];
  for (int i = 0; i < n; i++) sum += next, next = tile[i + 1];
  out[threadIdx.x] = sum;
}
CASE(garbage_loaded_ahead) { Block<int> out(64); load_ahead<<<1, 64>>>(out.p, 23); MUST(out.read()[0] == 23); }

// Other uses of shared memory.

__global__ void carve(double *out, int n) {
  extern __shared__ char room[];
  char *tags = room;
  double *values = (double *)(((uintptr_t)(tags + n) + 7) & ~(uintptr_t)7);
  short *order = (short *)(values + n);
  int t = threadIdx.x;
  tags[t] = 1, values[t] = t, order[t] = n - 1 - t;
  __syncthreads();
  out[t] = values[order[t]] + tags[n - 1 - t];
}
CASE(dynamic_memory_in_parts) { Block<double> out(37); carve<<<1, 37, 40 + 37 * 10>>>(out.p, 37); MUST(out.read()[0] == 37); }

__device__ __noinline__ void put(int *p, int value) { *p = value; }
__global__ void fill_by_calls(int *out, int rounds) {
  __shared__ int first[64], second[64];
  int *from = first, *to = second, t = threadIdx.x;
  put(first + t, t);
  for (int i = 0; i < rounds; i++) {
    __syncthreads();
    to[t] = from[63 - t] + 1;
    int *other = from;
    from = to, to = other;
  }
  out[t] = from[t];
}
CASE(tiles_that_change_places) { Block<int> out(64); fill_by_calls<<<1, 64>>>(out.p, 5); MUST(out.read()[0] == 68); }

__global__ void __cluster_dims__(2, 1, 1) greet(int *out) {
  __shared__ int inbox[32];
  cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  cluster.map_shared_rank(inbox, cluster.block_rank() ^ 1)[threadIdx.x] = blockIdx.x;
  cluster.sync();
  out[blockIdx.x * 32 + threadIdx.x] = inbox[31 - threadIdx.x] + 1;
}
CASE(neighbours_shared_memory) { Block<int> out(64); greet<<<2, 32>>>(out.p); MUST(out.read()[0] == 2 && out.read()[63] == 1); }

// Local memory.

struct Track { int count; union { float xyz[3]; unsigned char bytes[12]; }; short marks[3]; };
__device__ __noinline__ void count_up(float *p, int n) { for (int i = 0; i < n; i++) p[i] = i; }
__global__ void walk_tracks(float *out, int i, int j) {
  Track tracks[4] = {};
  float before[5], after[7];
  count_up(before, 5), count_up(after, 7), count_up(tracks[2].xyz, 3);
  tracks[i].marks[j] = 3;
  const float *end = before + 5, *last = after + 6;
  *out = tracks[j].xyz[j] + tracks[i].marks[2] + tracks[i].bytes[4 * j + 3] + end[-j] + last[3 - i];
}
CASE(local_structures_and_unions) { Block<float> out(1); walk_tracks<<<1, 1>>>(out.p, 3, 2); MUST(out.read()[0] == 14); }

__global__ void share_the_frame(float *out, int i, int rounds) {
  float sum = 0;
  { float small[4]; count_up(small, 4); sum += small[i % 4]; }
  { float large[64]; count_up(large, 64); sum += large[i]; }
  float first[8], second[8], *from = first, *to = second;
  count_up(first, 8), count_up(second, 8);
  for (int k = 0; k < rounds; k++) {
    to[i % 8] = from[i % 8] + 1;
    float *other = from;
    from = to, to = other;
  }
  *out = sum + from[i % 8];
}
CASE(local_arrays_of_several_scopes) { Block<float> out(1); share_the_frame<<<1, 1>>>(out.p, 63, 5); MUST(out.read()[0] == 78); }

// Pointers.

struct Buffers { int *parts[3]; long count; };
__global__ void rotate(Buffers buffers, int from) {
  int *first = buffers.parts[0];
  buffers.parts[0] = buffers.parts[2], buffers.parts[2] = first;
  if (threadIdx.x < buffers.count) buffers.parts[0][threadIdx.x] = buffers.parts[from][threadIdx.x] + 1;
}
CASE(structure_of_pointers) {
  Block<int> a(64), b(64), c(64, UNWRITTEN);
  rotate<<<1, 64>>>(Buffers{{a.p, b.p, c.p}, 64}, 2);
  MUST(c.read()[63] == 1);
}

// Each way loads only its own pointer, and these are the first writes.
__global__ void write_either(int **table, int *plain, int rounds) {
  int *p = plain + threadIdx.x;
  if (blockIdx.x) p = *(int *volatile *)table + threadIdx.x;
  for (int i = 0; i < rounds; i++) p[i * 32] = 1;
}
__global__ void add(int *out, const int *a, const int *b) { out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }
CASE(first_writes_through_either_pointer) {
  Block<int> a(256, UNWRITTEN), b(256, UNWRITTEN), out(256);
  Block<int *> table(1);
  fill(table, b.p);
  write_either<<<2, 32>>>(table.p, a.p, 8);
  add<<<1, 256>>>(out.p, a.p, b.p);
  MUST(out.read()[255] == 2);
}

__global__ void relocate(uintptr_t p, uintptr_t from, uintptr_t to, int count, int step) {
  for (int i = threadIdx.x; i < count; i += step) *(int *)(p + 4 * i - from + to) = 1;
}
__global__ void relocate_in_steps(uintptr_t p, uintptr_t from, uintptr_t to) {
  uintptr_t back = -from;
  asm volatile("" : "+l"(back));
  *(int *)(p + back + to) = 2;
}
CASE(pointer_moved_to_a_copy) {
  Block<int> a(64), b(64);
  relocate<<<1, 4>>>((uintptr_t)a.p, (uintptr_t)a.p, (uintptr_t)b.p, 64, 4);
  relocate_in_steps<<<1, 1>>>((uintptr_t)a.p, (uintptr_t)a.p, (uintptr_t)b.p);
  MUST(b.read()[0] == 2 && b.read()[63] == 1);
}

struct Node { Node *next; int value; };
__global__ void sum_with_the_one_before(int *out, Node *node) {
  for (Node *last = node; node; last = node, node = node->next) *out += last->value + node->value;
}
CASE(linked_blocks) {
  Block<Node> a(1), b(1), c(1);
  Block<int> out(1);
  fill(a, Node{b.p, 1}), fill(b, Node{c.p, 10}), fill(c, Node{nullptr, 100});
  sum_with_the_one_before<<<1, 1>>>(out.p, a.p);
  MUST(out.read()[0] == 123);
}

__global__ void borrow_pointer(int *a, int *b) {
  int *mine = threadIdx.x ? a : b;
  ((int *)__shfl_sync(~0u, (unsigned long long)mine, 0))[threadIdx.x] = 1;
}
CASE(pointer_from_another_lane) { Block<int> a(1), b(32); borrow_pointer<<<1, 32>>>(a.p, b.p); MUST(b.read()[31] == 1); }

__global__ void copy_by_asm(int *out, const double *table, int n) {
  double bits;
  int value = 7;
  asm volatile("ld.global.b64 %0, [%1];" : "=d"(bits) : "l"(table));
  asm volatile("{ .reg .pred p; .reg .b64 a; setp.lt.s32 p, %2, %3; mov.b64 a, %1; mad.wide.s32 a, %2, 4, a; @p ld.u32 %0, [a]; }"
               : "+r"(value) : "d"(bits), "r"(threadIdx.x), "r"(n));
  out[threadIdx.x] = value;
}
CASE(inline_assembly) {
  Block<int> in(10), out(32);
  Block<int *> table(1);
  fill(table, in.p);
  copy_by_asm<<<1, 32>>>(out.p, (double *)table.p, 10);
  MUST(out.read()[9] == 0 && out.read()[10] == 7);
}

// Half of the lanes make a first write, which takes the slower way.
__global__ void write_then_vote(int *p, int *votes) {
  p[threadIdx.x] = 1;
  votes[threadIdx.x] = __popc(__activemask());
}
CASE(warp_is_whole_after_a_check) {
  Block<int> p(32, UNWRITTEN), votes(32);
  for (int i = 0; i < 4; i++) write_then_vote<<<1, 16>>>(p.p, votes.p);
  write_then_vote<<<1, 32>>>(p.p, votes.p);
  MUST(votes.read()[0] == 32 && votes.read()[31] == 32);
}

__global__ void pass_round(int *from, int *to, int rounds) {
  cg::grid_group grid = cg::this_grid();
  for (int i = 0; i < rounds; i++) {
    to[grid.thread_rank()] = from[grid.size() - 1 - grid.thread_rank()] + 1;
    grid.sync();
    int *other = from;
    from = to, to = other;
  }
}
CASE(buffers_swapped_in_a_cooperative_grid) {
  Block<int> a(512), b(512, UNWRITTEN);
  int rounds = 5;
  void *arguments[] = {&a.p, &b.p, &rounds};
  OK(cudaLaunchCooperativeKernel((void *)pass_round, 8, 64, arguments));
  MUST(b.read()[0] == 5);
}

// Pools.

__global__ void store_at(int *p, long i) { p[i] = 1; }
__global__ void count_at(int *p, long i) { atomicAdd(p + i, 1); }

struct Arena : Block<int> {
  Arena() : Block<int>(1 << 16) {}
  ~Arena() { gputally_pool_clear(p, n * sizeof(int)); }
};

__global__ void fill_backwards(int *first, int *last) { while (last != first) *--last = 1; }
CASE(only_the_end_of_a_piece_is_followed) {
  Arena arena;
  gputally_pool_alloc(arena.p, 256);
  gputally_pool_alloc(arena.p + 64, 256);
  fill_backwards<<<1, 1>>>(arena.p, arena.p + 64);
  store_at<<<1, 1>>>(arena.p + 64, -1); // as a reverse iterator does
  MUST(arena.read()[0] == 1);
}

CASE(pieces_reused_by_several_threads) {
  Arena arena;
  OK(cudaDeviceSynchronize()); // the streams do not wait for its fill
  std::vector<std::thread> threads;
  for (int t = 0; t < 4; t++)
    threads.emplace_back([part = arena.p + t * 1024] {
      cudaStream_t streams[2];
      for (auto &stream : streams) OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      for (int i = 0; i < 100; i++) {
        int count = 1 + i * 37 % 1024;
        gputally_pool_alloc(part, count * sizeof(int));
        for (auto stream : streams) count_at<<<1, 1, 0, stream>>>(part, count - 1);
        for (auto stream : streams) OK(cudaStreamSynchronize(stream));
        gputally_pool_free(part);
      }
      for (auto stream : streams) OK(cudaStreamDestroy(stream));
    });
  for (auto &thread : threads) thread.join();
}

CASE(graph_that_outlives_its_piece) {
  Arena arena;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamCreate(&stream));
  gputally_pool_alloc(arena.p + 64, 1024);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  store_at<<<1, 1, 0, stream>>>(arena.p + 64, 255);
  OK(cudaStreamEndCapture(stream, &graph));
  gputally_pool_free(arena.p + 64);
  OK(cudaGraphInstantiate(&exec, graph, 0));
  for (int i = 0; i < 10; i++) {
    gputally_pool_alloc(arena.p + 64, 16);
    store_at<<<1, 1, 0, stream>>>(arena.p + 64, 3);
    gputally_pool_free(arena.p + 64);
    OK(cudaGraphLaunch(exec, stream));
  }
  MUST(arena.read()[64 + 255] == 1);
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

CASE(address_reused_in_stream_order) {
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  for (int i = 0; i < 40; i++) {
    int *p;
    long count = (4 << 20) + i % 3 * 1000;
    OK(cudaMallocAsync(&p, count * sizeof(int), stream));
    OK(cudaMemsetAsync(p, 0, count * sizeof(int), stream));
    store_at<<<1, 1, 0, stream>>>(p + 8, count - 9);
    OK(cudaFreeAsync(p, stream));
  }
  OK(cudaStreamSynchronize(stream));
  OK(cudaStreamDestroy(stream));
}
