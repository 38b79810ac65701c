// build: nvcc -g -O3 -lineinfo -arch=sm_90a -lcuda
// options: --kernels
// Bulk copies of ranges of bytes, and of the boxes of tensors.
#include "device_block.h"

#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

static __device__ void expect_bytes(uint64_t *barrier, unsigned bytes) {
  ptx::mbarrier_init(barrier, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier, bytes);
}
// It traps if the bytes have not come after two seconds.
static __device__ void wait_for(uint64_t *barrier) {
  for (long long start = clock64(); !ptx::mbarrier_try_wait_parity(barrier, 0);)
    if (clock64() - start > 4000000000) __trap();
}
static __device__ void finish_stores() {
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}
__global__ void increment(int *values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i]++; // expect(unwritten): uninitialized-read expect(beyond_the_box_that_was_stored): uninitialized-read
}

__global__ void copy_range(int *out, const int *in, unsigned loaded, unsigned stored) {
  __shared__ alignas(16) int tile[256];
  __shared__ uint64_t barrier;
  expect_bytes(&barrier, loaded);
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, loaded, &barrier); // expect(past_global_memory): out-of-bounds message~bulk expect(past_shared_memory): out-of-bounds message~tile expect(misaligned): misaligned-access message~16
  wait_for(&barrier);
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile, stored); // expect(past_global_memory): out-of-bounds message~writes
  finish_stores();
}
static int copied(size_t out_count, size_t in_count, unsigned loaded, unsigned stored, int shift = 0) {
  Block<int> out(out_count, UNWRITTEN), in(in_count);
  copy_range<<<1, 1>>>(out.p, in.p + shift, loaded, stored);
  increment<<<1, 32>>>(out.p, out_count);
  return out.read().back();
}
static void range_whole() { MUST(copied(256, 256, 1024, 1024) == 1); }
static void range_loaded_past() { copied(256, 255, 1024, 1024); }
static void range_longer_than_its_tile() { copied(256, 4096, 16384, 1024); }
static void range_misaligned() { copied(256, 512, 1024, 1024, 1); }
static void range_stored_past() { copied(250, 256, 1024, 1024); }
static void beyond_what_a_copy_stored() { copied(256, 256, 1024, 1008); }

enum { BOX_WIDTH = 32, BOX_HEIGHT = 8, BOX_BYTES = BOX_WIDTH * BOX_HEIGHT * sizeof(int) };

static CUtensorMap map_of(int *start, cuuint64_t width, cuuint64_t height, cuuint64_t pitch) {
  CUtensorMap map;
  cuuint64_t lengths[] = {width, height}, strides[] = {pitch * sizeof(int)};
  cuuint32_t box[] = {BOX_WIDTH, BOX_HEIGHT}, steps[] = {1, 1};
  OK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, start, lengths, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                            CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}
static __device__ __forceinline__ void copy_box(const CUtensorMap *to, const CUtensorMap *from, int shift, int tile_at, bool adds) {
  extern __shared__ __align__(128) char tile[];
  __shared__ alignas(128) uint64_t barrier;
  int corner[] = {(int)blockIdx.x * BOX_WIDTH, (int)blockIdx.y * BOX_HEIGHT}, shifted[] = {corner[0] + shift, corner[1] + shift};
  expect_bytes(&barrier, BOX_BYTES);
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile + tile_at, from, shifted, &barrier); // expect(past_global_memory): out-of-bounds message~tensor expect(map_of_a_freed_block): use-after-free expect(map_moved_to_a_smaller_block): out-of-bounds expect(past_shared_memory): out-of-bounds message~tile expect(misaligned): misaligned-access message~128 expect(map_in_memory_larger_than_its_block): out-of-bounds
  wait_for(&barrier);
  if (adds)
    ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared, ptx::op_add, to, corner, tile); // expect(unwritten): uninitialized-read
  else
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, to, corner, tile); // expect(past_global_memory): out-of-bounds message~writes
  finish_stores();
}
__global__ void copy_boxes(const __grid_constant__ CUtensorMap to, const __grid_constant__ CUtensorMap from, int shift, int tile_at, bool adds) {
  copy_box(&to, &from, shift, tile_at, adds);
}
__global__ void copy_boxes_by_maps_in_memory(const CUtensorMap *maps) { copy_box(&maps[0], &maps[1], 0, 0, false); }

// Tensors of 40 by 10, which four boxes overhang.
struct Copy {
  Block<int> out{400, UNWRITTEN}, in{400};
  CUtensorMap to = map_of(out.p, 40, 10, 40), from = map_of(in.p, 40, 10, 40);
  dim3 grid{2, 2};
  int shift = 0, tile_at = 0;
  bool adds = false;
  int run() {
    copy_boxes<<<grid, 1, BOX_BYTES + 16>>>(to, from, shift, tile_at, adds);
    return finish();
  }
  int run_by_maps_in_memory() {
    CUtensorMap both[] = {to, from};
    Block<CUtensorMap> maps(2);
    OK(cudaMemcpy(maps.p, both, sizeof both, cudaMemcpyHostToDevice));
    copy_boxes_by_maps_in_memory<<<grid, 1, BOX_BYTES>>>(maps.p);
    return finish();
  }
  int finish() {
    increment<<<1, 32>>>(out.p, 400);
    return out.read().back();
  }
};
static void boxes_overhang_their_tensor() { MUST(Copy().run() == 1); }
static void boxes_at_negative_coordinates() { Copy copy; copy.shift = -4; MUST(copy.run() == 1); }
static void boxes_wholly_outside_their_tensor() { Copy copy; copy.shift = 1 << 30; MUST(copy.run() == 1); }
static void large_map_used_only_inside_its_block() { Copy copy; Block<int> in(640); copy.from = map_of(in.p, 40, 1 << 20, 40); copy.run(); }
static void map_larger_than_its_block() { Copy copy; copy.from = map_of(copy.in.p, 40, 11, 40); copy.run(); }
CASE(map_of_a_freed_block) { Copy copy; copy.from = map_of(Block<int>(400).p, 40, 10, 40); copy.run(); }
static void map_moved_to_a_block_as_large() { Copy copy; Block<int> in(400); OK(cuTensorMapReplaceAddress(&copy.from, in.p)); copy.run(); }
CASE(map_moved_to_a_smaller_block) { Copy copy; Block<int> in(399); OK(cuTensorMapReplaceAddress(&copy.from, in.p)); copy.run(); }
static void box_stored_past() { Copy copy; copy.to = map_of(copy.out.p, 40, 11, 40); copy.run(); }
static void box_larger_than_its_tile() { Copy copy; copy.tile_at = 128; copy.run(); }
static void box_misaligned() { Copy copy; copy.tile_at = 16; copy.run(); }
CASE(beyond_the_box_that_was_stored) { Copy copy; copy.to = map_of(copy.out.p, 36, 10, 40); copy.run(); }
static void box_added_to_zeros() { Copy copy; OK(cudaMemset(copy.out.p, 0, 1600)); copy.adds = true; MUST(copy.run() == 1); }
static void box_added_to_unwritten() { Copy copy; copy.adds = true; copy.run(); }
static void maps_in_memory() { MUST(Copy().run_by_maps_in_memory() == 1); }
CASE(map_in_memory_larger_than_its_block) { Copy copy; copy.from = map_of(copy.in.p, 40, 11, 40); copy.run_by_maps_in_memory(); }

__global__ void move_map(CUtensorMap *map, int *start) {
  ptx::tensormap_replace_global_address(ptx::space_global, map, start);
  ptx::fence_proxy_tensormap_generic(ptx::sem_release, ptx::scope_sys);
}
// unchecked(map_changed_on_the_device): tensor map
CASE(map_changed_on_the_device) {
  Copy copy;
  CUtensorMap both[] = {copy.to, copy.from};
  Block<CUtensorMap> maps(2);
  Block<int> arena(800, UNWRITTEN);
  OK(cudaMemcpy(maps.p, both, sizeof both, cudaMemcpyHostToDevice));
  move_map<<<1, 1>>>(maps.p, arena.p + 400);
  copy_boxes_by_maps_in_memory<<<copy.grid, 1, BOX_BYTES>>>(maps.p);
  increment<<<1, 32>>>(arena.p + 400, 400);
  OK(cudaDeviceSynchronize());
}

// The thread block of rank 0 loads for both.
__global__ void __cluster_dims__(2, 1, 1) broadcast(int *out, const int *in, unsigned bytes) {
  __shared__ alignas(16) int tile[64];
  __shared__ uint64_t barrier;
  expect_bytes(&barrier, bytes);
  ptx::barrier_cluster_arrive(), ptx::barrier_cluster_wait();
  if (blockIdx.x == 0) ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, bytes, &barrier, uint16_t{3}); // expect(past_shared_memory): out-of-bounds
  wait_for(&barrier);
  out[blockIdx.x] = tile[63] + 1;
  ptx::barrier_cluster_arrive(), ptx::barrier_cluster_wait();
}
static int broadcast_of(unsigned bytes) {
  Block<int> out(2), in(1024);
  broadcast<<<2, 1>>>(out.p, in.p, bytes);
  return out.read()[1];
}
static void broadcast_whole() { MUST(broadcast_of(256) == 1); }
static void broadcast_longer_than_its_tile() { broadcast_of(4096); }

// Some of its rows lie across two pages of 2 MiB, whose shadows are apart.
static void boxes_stored_over_several_pages() {
  const int height = 28000;
  Block<int> out(40 * height, UNWRITTEN), in(40 * height);
  copy_boxes<<<dim3(2, height / BOX_HEIGHT), 1, BOX_BYTES>>>(map_of(out.p, 40, height, 40), map_of(in.p, 40, height, 40), 0, 0, false);
  increment<<<1, 1024>>>(out.p, 40 * height);
  MUST(out.read().back() == 1);
}

// Starting CUDA takes longer than any of these, so those whose faults are at different lines share a process.
CASE(all_in_range) {
  range_whole();
  boxes_overhang_their_tensor();
  boxes_at_negative_coordinates();
  boxes_wholly_outside_their_tensor();
  large_map_used_only_inside_its_block();
  map_moved_to_a_block_as_large();
  box_added_to_zeros();
  maps_in_memory();
  boxes_stored_over_several_pages();
  broadcast_whole();
}
CASE(past_global_memory) {
  range_loaded_past();
  range_stored_past();
  map_larger_than_its_block();
  box_stored_past();
}
CASE(past_shared_memory) { range_longer_than_its_tile(); box_larger_than_its_tile(); broadcast_longer_than_its_tile(); }
CASE(misaligned) { range_misaligned(); box_misaligned(); }
CASE(unwritten) { beyond_what_a_copy_stored(); box_added_to_unwritten(); }
