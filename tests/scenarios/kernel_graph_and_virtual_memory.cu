// build: nvcc -g -O2 -lineinfo -arch=sm_90 -lcuda
// options: --kernels
#include "device_block.h"

#include <cuda.h>

__global__ void store_at(int *p, long i) {
  p[i] = 1; // expect(past_a_captured_block): out-of-bounds message~252 count=2 expect(past_a_nodes_block): out-of-bounds count=2 expect(graphs_block_used_after_the_graph): use-after-free expect(outliving_block_used_after_its_free): use-after-free count=1 expect(past_the_mappings): out-of-bounds message~past expect(past_the_reservation): out-of-bounds message~past expect(used_after_unmapping): use-after-free
}

struct Capture {
  cudaStream_t stream;
  cudaGraphExec_t runnable;
  Capture() { cudaStreamCreate(&stream); OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); }
  ~Capture() { cudaGraphExecDestroy(runnable); OK(cudaStreamSynchronize(stream)); cudaStreamDestroy(stream); }
  void end() {
    cudaGraph_t graph;
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&runnable, graph, 0));
    cudaGraphDestroy(graph);
  }
  void launch() { OK(cudaGraphLaunch(runnable, stream)); }
};

static void use_captured_block(long index, bool uses_it_afterwards = false) {
  Capture capture;
  int *scratch;
  OK(cudaMallocAsync(&scratch, 252, capture.stream)); // relate(past_a_captured_block): acquired
  store_at<<<1, 1, 0, capture.stream>>>(scratch, index);
  OK(cudaFreeAsync(scratch, capture.stream)); // relate(graphs_block_used_after_the_graph): freed
  capture.end();
  capture.launch();
  if (uses_it_afterwards) store_at<<<1, 1, 0, capture.stream>>>(scratch, 0);
  capture.launch();
}
CASE(past_a_captured_block) { use_captured_block(63); }
CASE(graphs_block_used_after_the_graph) { use_captured_block(62, true); }

static void use_nodes_block(long index) {
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaGraphNode_t allocates, stores, frees;
  cudaMemAllocNodeParams allocation = {};
  allocation.poolProps.allocType = cudaMemAllocationTypePinned;
  allocation.poolProps.location = {cudaMemLocationTypeDevice, 0};
  allocation.bytesize = 400;
  cudaGraphCreate(&graph, 0);
  OK(cudaGraphAddMemAllocNode(&allocates, graph, nullptr, 0, &allocation));
  MUST(allocation.bytesize == 400);
  OK(cudaGraphMemAllocNodeGetParams(allocates, &allocation));
  MUST(allocation.bytesize == 400);
  void *arguments[] = {&allocation.dptr, &index};
  cudaKernelNodeParams kernel = {(void *)store_at, 1, 1, 0, arguments, nullptr};
  OK(cudaGraphAddKernelNode(&stores, graph, &allocates, 1, &kernel));
  OK(cudaGraphAddMemFreeNode(&frees, graph, &stores, 1, allocation.dptr));
  OK(cudaGraphInstantiate(&runnable, graph, 0));
  for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(runnable, 0));
  OK(cudaDeviceSynchronize());
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}
CASE(past_a_nodes_block) { use_nodes_block(100); }

static void use_outliving_block(bool uses_it_after_its_free) {
  Capture capture;
  int *result;
  OK(cudaMallocAsync(&result, 400, capture.stream));
  store_at<<<1, 1, 0, capture.stream>>>(result, 0);
  capture.end();
  for (int round = 0; round < 3; round++) {
    capture.launch();
    store_at<<<1, 1, 0, capture.stream>>>(result, 99);
    OK(cudaFreeAsync(result, capture.stream));
    if (uses_it_after_its_free && round == 1) store_at<<<1, 1, 0, capture.stream>>>(result, 0);
  }
}
CASE(outliving_block_used_after_its_free) { use_outliving_block(true); }

// The graph may give all of them the same address.
static void use_blocks_in_turn() {
  Capture capture;
  for (long length : {100, 5000, 10, 3000000, 70}) {
    int *scratch;
    OK(cudaMallocAsync(&scratch, length * sizeof(int), capture.stream));
    OK(cudaMemsetAsync(scratch, 0, length * sizeof(int), capture.stream));
    store_at<<<1, 1, 0, capture.stream>>>(scratch, length - 1);
    OK(cudaFreeAsync(scratch, capture.stream));
  }
  capture.end();
  capture.launch();
}
CASE(graphs_blocks_used_rightly) {
  for (int i = 0; i < 3; i++) use_captured_block(62), use_blocks_in_turn(), use_nodes_block(99), use_outliving_block(false);
}

enum : long { PAGE = 2 << 20, INTS_IN_A_PAGE = PAGE / sizeof(int) };

struct Reservation {
  CUdeviceptr start;
  size_t bytes;
  explicit Reservation(size_t pages, CUdeviceptr wanted = 0) : bytes(pages * PAGE) {
    OK(cudaSetDevice(0));
    OK(cuMemAddressReserve(&start, bytes, 0, wanted, 0));
  }
  ~Reservation() { OK(cuMemAddressFree(start, bytes)); }
  int *ints() const { return (int *)start; }
  void map(size_t page) {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    OK(cuMemCreate(&memory, PAGE, &properties, 0));
    OK(cuMemMap(start + page * PAGE, PAGE, 0, memory, 0)); // relate(past_the_mappings): acquired
    OK(cuMemSetAccess(start + page * PAGE, PAGE, &access, 1));
    OK(cuMemRelease(memory));
  }
  void unmap(size_t page, size_t count) {
    OK(cudaDeviceSynchronize());
    OK(cuMemUnmap(start + page * PAGE, count * PAGE)); // relate(used_after_unmapping): freed
  }
};

static void use_two_mappings(size_t reserved_pages, long index) {
  Reservation range(reserved_pages);
  range.map(0);
  range.map(1);
  store_at<<<1, 1>>>(range.ints(), index);
  range.unmap(0, 2);
}
CASE(past_the_mappings) { use_two_mappings(8, 2 * INTS_IN_A_PAGE); }
CASE(past_the_reservation) { use_two_mappings(2, 2 * INTS_IN_A_PAGE + (1L << 32)); }
CASE(used_after_unmapping) {
  Reservation range(2);
  range.map(0);
  store_at<<<1, 1>>>(range.ints(), 5);
  range.unmap(0, 1);
  store_at<<<1, 1>>>(range.ints(), 5);
  OK(cudaDeviceSynchronize());
}
CASE(mappings_used_rightly) {
  use_two_mappings(8, 2 * INTS_IN_A_PAGE - 1);
  Reservation range(16);
  for (int round = 0; round < 2; round++) { // it grows, has a hole, and is mapped again
    for (size_t page : {0, 1, 3}) {
      range.map(page);
      store_at<<<1, 1>>>(range.ints(), (page + 1) * INTS_IN_A_PAGE - 1);
    }
    OK(cudaMemset(range.ints(), 0, 2 * PAGE));
    range.unmap(0, 2);
    range.unmap(3, 1);
  }
  Reservation next(16, range.start + range.bytes);
  range.map(15);
  next.map(0);
  if (next.start == range.start + range.bytes) store_at<<<1, 1>>>(range.ints(), 16 * INTS_IN_A_PAGE);
  range.unmap(15, 1);
  next.unmap(0, 1);
}
