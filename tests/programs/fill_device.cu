// Takes all the memory that cudaMemGetInfo offers, in the way that its argument names. It prints how much
// that was, and then writes past the end of its first block.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define OK(call)                                                                                             \
  ((call) ? (fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorName(cudaGetLastError())), exit(1))      \
          : (void)0)

// The driver keeps a little of what it calls free, and needs some more for its own tables.
constexpr size_t MIB = 1 << 20, SPARE_BYTES = 96 * MIB;

__global__ void set_last(char *p, size_t bytes) { p[bytes - 1] = 1; }

// The driver makes room for its frames when it is first launched: about 4 GiB on an H100.
__global__ void use_a_large_frame(char *p, int step) {
  volatile char frame[16384];
  for (int i = 0; i < 16384; i += step) frame[i] = 1;
  *p = frame[step];
}

static size_t offered() {
  size_t available, total;
  OK(cudaMemGetInfo(&available, &total));
  return available - SPARE_BYTES;
}

static std::vector<char *> blocks;

static void take(size_t count, size_t bytes, bool from_pool = false) {
  for (size_t i = 0; i < count; i++) {
    char *block;
    OK(from_pool ? cudaMallocAsync(&block, bytes, 0) : cudaMalloc(&block, bytes));
    blocks.push_back(block);
  }
}

int main(int argc, char **argv) {
  const char *way = argc > 1 ? argv[1] : "";
  if (!strcmp(way, "neighbour")) {
    take(1, strtoull(argv[2], nullptr, 10));
    puts("the neighbour has its memory");
    return cudaFree(blocks[0]);
  }
  size_t bytes = offered();
  printf("%zu MiB\n", bytes / MIB);
  take(1, 1000);
  if (!strcmp(way, "one")) take(1, bytes);
  if (!strcmp(way, "pool")) take(bytes / (512 * MIB), 512 * MIB, true);
  if (!strcmp(way, "pages")) {
    take(2048, 2 * MIB);
    take(1, bytes - 4096 * MIB);
  }
  if (!strcmp(way, "small")) {
    take(16384, MIB / 4);
    take(1, bytes - 4096 * MIB);
  }
  if (!strcmp(way, "shared")) {
    take(1, bytes / 2); // its shadow leaves too little for the other half
    std::string rest = std::to_string(bytes / 2 - 2048 * MIB);
    if (system((argv[0] + (" neighbour " + rest)).c_str())) return 1;
  }
  if (!strcmp(way, "frames")) {
    take(64, bytes / 100 * 79 / 64); // with their shadows, they leave too little for the frames
    use_a_large_frame<<<1, 1>>>(blocks[0], argc);
    OK(cudaDeviceSynchronize());
  }

  char last = 0;
  set_last<<<1, 1>>>(blocks.back(), MIB);
  OK(cudaMemcpy(&last, blocks.back() + MIB - 1, 1, cudaMemcpyDeviceToHost));
  set_last<<<1, 1>>>(blocks[0], 1001); // past the end
  for (char *block : blocks) OK(cudaFree(block));
  return last != 1;
}
