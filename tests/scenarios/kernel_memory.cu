// build: nvcc -g -O2 -lineinfo -arch=sm_90 -lcuda
// options: --kernels
// Memory that the host or another process reaches, and blocks that get no padding.
#include "device_block.h"

#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

__global__ void twice(int *out, const int *in) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; // expect(past_a_managed_pools_block): out-of-bounds expect(device_pool_left_unwritten): uninitialized-read
}
__global__ void set_at(int *p, long index) {
  p[index] = 1; // expect(past_an_unpadded_block): out-of-bounds
}

static void read_from_pool(cudaMemAllocationType type, cudaMemLocationType place, int count) {
  cudaMemPoolProps properties = {};
  properties.allocType = type, properties.location.type = place;
  cudaMemPool_t pool; int *in; Block<int> out(256);
  OK(cudaMemPoolCreate(&pool, &properties));
  if (place != cudaMemLocationTypeDevice) {
    cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
    OK(cudaMemPoolSetAccess(pool, &access, 1));
  }
  OK(cudaMallocFromPoolAsync(&in, 4 * count, pool, 0) || cudaStreamSynchronize(0));
  bool is_hosts = type != cudaMemAllocationTypePinned || place != cudaMemLocationTypeDevice;
  for (int i = 0; is_hosts && i < count; i++) in[i] = i;
  twice<<<1, 256>>>(out.p, in);
  MUST(!is_hosts || out.read()[count - 1] == 2 * (count - 1));
  OK(cudaFreeAsync(in, 0) || cudaDeviceSynchronize() || cudaMemPoolDestroy(pool));
}
CASE(host_fills_a_managed_pool) { read_from_pool(cudaMemAllocationTypeManaged, cudaMemLocationTypeDevice, 256); }
CASE(past_a_managed_pools_block) { read_from_pool(cudaMemAllocationTypeManaged, cudaMemLocationTypeDevice, 255); }
CASE(host_fills_a_pinned_pool) { read_from_pool(cudaMemAllocationTypePinned, cudaMemLocationTypeHostNuma, 256); }
CASE(device_pool_left_unwritten) { read_from_pool(cudaMemAllocationTypePinned, cudaMemLocationTypeDevice, 256); }

CASE(host_fills_pieces_of_managed_memory) {
  int *arena; Block<int> out(256);
  OK(cudaMallocManaged(&arena, 4096));
  for (int *piece = arena; piece < arena + 1024; piece += 256) {
    for (int i = 0; i < 256; i++) piece[i] = i;
    twice<<<1, 256>>>(out.p, piece);
    MUST(out.read()[255] == 510);
  }
  OK(cudaFree(arena));
}

// Once the budget for padding is spent, blocks of a whole page touch each other.
static void with_touching_blocks(void (*use)(int *first, int *second, long count)) {
  const long count = (2 << 20) / sizeof(int);
  std::vector<int *> blocks(128);
  for (auto &each : blocks) OK(cudaMalloc(&each, 2 << 20));
  size_t i = blocks.size() - 1;
  while (i > 1 && blocks[i - 1] + count != blocks[i]) i--;
  MUST(blocks[i - 1] + count == blocks[i]);
  use(blocks[i - 1], blocks[i], count);
  for (auto each : blocks) OK(cudaFree(each));
}
CASE(end_of_an_unpadded_block) { with_touching_blocks([](int *first, int *, long count) { set_at<<<1, 1>>>(first + count, -1); }); } // unchecked(end_of_an_unpadded_block): no room for their padding
CASE(past_an_unpadded_block) { with_touching_blocks([](int *first, int *, long count) { set_at<<<1, 1>>>(first, count); }); }

CASE(importer_sees_the_size_asked_for) {
  int ends[2], status;
  cudaIpcMemHandle_t handle;
  OK(pipe(ends));
  if (!fork()) {
    void *imported; CUdeviceptr start; size_t bytes, attribute;
    close(ends[1]);
    MUST(read(ends[0], &handle, sizeof handle) == sizeof handle);
    OK(cudaIpcOpenMemHandle(&imported, handle, cudaIpcMemLazyEnablePeerAccess));
    OK(cuMemGetAddressRange(&start, &bytes, (CUdeviceptr)imported + 8));
    OK(cuPointerGetAttribute(&attribute, CU_POINTER_ATTRIBUTE_RANGE_SIZE, start));
    MUST(bytes == 4 << 20 && attribute == bytes);
    exit(cudaIpcCloseMemHandle(imported));
  }
  Block<char> block(4 << 20);
  OK(cudaIpcGetMemHandle(&handle, block.p));
  MUST(write(ends[1], &handle, sizeof handle) == sizeof handle);
  MUST(wait(&status) > 0 && status == 0);
}
