// Fills the device, in each way to allocate, while a kernel waits for the host. It also has a recursive
// kernel, whose stacks grow with the checks. It takes as many MiB as its argument says, and without one
// prints how many are free.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <initializer_list>

#define REQUIRE(condition)                                                                                   \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) REQUIRE((call) == 0)

constexpr size_t MIB = 1 << 20, FIRST_BYTES = 4096 * MIB, PIECE_BYTES = 160 * MIB, SPARE_BYTES = 96 * MIB;
constexpr long long PATIENCE_CYCLES = 40000000000; // about 20 seconds

struct Mailbox {
  char *byte; // the kernel adds 1 to this byte, and then clears the pointer
  bool is_closed;
};

__global__ void serve(volatile Mailbox *mailbox, char *busy) {
  for (long long start = clock64(); !mailbox->is_closed && clock64() - start < PATIENCE_CYCLES;) {
    *(volatile char *)busy = 1;
    volatile char *byte = mailbox->byte;
    if (!byte) continue;
    *byte = *byte + 1;
    __threadfence_system();
    mailbox->byte = nullptr;
  }
}

__device__ __noinline__ int paths(int steps) { return steps < 2 ? 1 : paths(steps - 1) + paths(steps - 2); }
__global__ void count_paths(char *result, int steps) { *result = (char)paths(steps); }

static volatile Mailbox *mailbox;
static cudaStream_t serving, copying;

// Copies and the running kernel must reach both ends of the block.
static void try_block(char *block, size_t bytes, bool is_virtual = false) {
  char *value = (char *)(mailbox + 1); // it is pinned
  for (char *byte : {block, block + bytes - 1}) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, byte));
    REQUIRE(is_virtual || attributes.type == cudaMemoryTypeDevice);
    *value = 41;
    OK(cudaMemcpyAsync(byte, value, 1, cudaMemcpyHostToDevice, copying));
    OK(cudaStreamSynchronize(copying));
    mailbox->byte = byte;
    while (mailbox->byte) REQUIRE(cudaStreamQuery(serving) == cudaErrorNotReady);
    OK(cudaMemcpyAsync(value, byte, 1, cudaMemcpyDeviceToHost, copying));
    OK(cudaStreamSynchronize(copying));
    REQUIRE(*value == 42);
  }
}

static void try_virtual_memory() {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr start;
  OK(cuMemAddressReserve(&start, PIECE_BYTES, 0, 0, 0));
  OK(cuMemCreate(&handle, PIECE_BYTES, &properties, 0));
  OK(cuMemMap(start, PIECE_BYTES, 0, handle, 0));
  OK(cuMemSetAccess(start, PIECE_BYTES, &access, 1));
  try_block((char *)start, PIECE_BYTES, true);
  OK(cuMemUnmap(start, PIECE_BYTES));
  OK(cuMemRelease(handle));
  OK(cuMemAddressFree(start, PIECE_BYTES));
}

// The driver must take the block for one, wherever its memory lies.
static void try_whole_block(char *block, size_t bytes, char *other) {
  CUdeviceptr start;
  size_t size;
  OK(cuMemGetAddressRange(&start, &size, (CUdeviceptr)block + bytes - 1));
  REQUIRE((char *)start == block && size == bytes);
  OK(cudaMemset(block, 7, bytes));
  OK(cudaMemcpy(other, block + bytes - FIRST_BYTES, FIRST_BYTES, cudaMemcpyDeviceToDevice));
  count_paths<<<1, 1>>>(block + bytes - 1, 10);
  char copied, counted;
  OK(cudaMemcpy(&copied, other + FIRST_BYTES - 1, 1, cudaMemcpyDeviceToHost));
  OK(cudaMemcpy(&counted, block + bytes - 1, 1, cudaMemcpyDeviceToHost));
  REQUIRE(copied == 7 && counted == 89);
}

int main(int argc, char **argv) {
  OK(cudaStreamCreateWithFlags(&serving, cudaStreamNonBlocking));
  OK(cudaStreamCreateWithFlags(&copying, cudaStreamNonBlocking));
  OK(cudaMallocHost((void **)&mailbox, 2 * sizeof *mailbox));
  mailbox->byte = nullptr;
  mailbox->is_closed = false;
  count_paths<<<1, 1>>>((char *)(mailbox + 1), 1);
  OK(cudaDeviceSynchronize());
  size_t available, total;
  OK(cudaMemGetInfo(&available, &total));
  if (argc < 2) return printf("%zu\n", available / MIB) < 0;

  char *first, *large, *pitched, *pooled, *too_much;
  size_t large_bytes = strtoull(argv[1], nullptr, 10) * MIB - FIRST_BYTES - 3 * PIECE_BYTES - SPARE_BYTES;
  size_t pitch;
  OK(cudaMalloc(&first, FIRST_BYTES)); // its shadow takes a quarter as much
  serve<<<1, 1, 0, serving>>>(mailbox, first + MIB);
  OK(cudaMalloc(&large, large_bytes));
  try_block(large, large_bytes);
  OK(cudaMallocPitch(&pitched, &pitch, 1000, PIECE_BYTES / 1024));
  try_block(pitched, PIECE_BYTES);
  OK(cudaMallocAsync(&pooled, PIECE_BYTES, copying));
  try_block(pooled, PIECE_BYTES);
  try_virtual_memory();
  OK(cudaFreeAsync(pooled, copying));
  OK(cudaStreamSynchronize(copying));
  REQUIRE(cudaMalloc(&too_much, FIRST_BYTES) == cudaErrorMemoryAllocation && cudaGetLastError());
  try_block(first, FIRST_BYTES);

  mailbox->is_closed = true;
  OK(cudaDeviceSynchronize());
  try_whole_block(large, large_bytes, first);
  count_paths<<<1, 1>>>(large + large_bytes, 1); // past the end
  for (char *block : {first, large, pitched}) OK(cudaFree(block));
  OK(cudaFreeHost((void *)mailbox));
  OK(cudaStreamDestroy(serving));
  OK(cudaStreamDestroy(copying));
  puts("all fitted");
}
