// A STAND-IN for PyTorch's libc10_cuda.so, with the names and the layout that the recorder relies on. Its
// pool gives the first block that fits, among the segments of the same stream. With OTHER_LAYOUT it has one
// more virtual function.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <new>

extern "C" {
int cuMemAlloc_v2(uint64_t *start, size_t bytes);
int cuMemAddressReserve(uint64_t *start, size_t bytes, size_t alignment, uint64_t wanted, uint64_t flags);
int cuMemMap(uint64_t start, size_t bytes, size_t offset, uint64_t handle, uint64_t flags);
bool stand_in_is_off;        // as with PYTORCH_NO_CUDA_MEMORY_CACHING
bool stand_in_is_expandable; // as with expandable_segments
}

namespace c10 {
struct Device {
  int8_t type, index;
};

struct DataPtr {
  uint64_t words[4];
};

__attribute__((weak)) void reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device) {}
__attribute__((weak)) void reportOutOfMemoryToProfiler(int64_t, size_t, size_t, Device) {}

struct Allocator {
  virtual ~Allocator() = default;
#ifdef OTHER_LAYOUT
  virtual int version() { return 1; }
#endif
  virtual DataPtr allocate(size_t bytes) = 0;
  virtual bool is_simple_data_ptr(const DataPtr &) const;
};
bool Allocator::is_simple_data_ptr(const DataPtr &) const { return true; }

namespace cuda {
class CUDAStream {
  [[maybe_unused]] Device device = {1, 0};
  uint64_t id;

public:
  explicit CUDAStream(uint64_t handle) : id(handle) {}
  uint64_t stream() const;
};
uint64_t CUDAStream::stream() const { return id; }

static uint64_t current_stream;
CUDAStream getCurrentCUDAStream(int8_t) { return CUDAStream(current_stream); }

namespace CUDACachingAllocator {
static const size_t STEP = 512, PAGE = 2 << 20;
static const Device GPU = {1, 0};

struct Segment {
  size_t bytes;
  uint64_t stream;
};
static std::map<uint64_t, Segment> segments;
static std::map<uint64_t, size_t> blocks;

static uint64_t first_fit(size_t bytes) {
  for (const auto &[start, segment] : segments) {
    uint64_t at = start;
    for (auto next = blocks.lower_bound(start); next != blocks.end() && next->first < at + bytes; ++next)
      at = next->first + next->second;
    if (segment.stream == current_stream && at + bytes <= start + segment.bytes) return at;
  }
  return 0;
}

static bool grow(size_t bytes) {
  uint64_t start = uint64_t{3} << 40;
  if (!stand_in_is_expandable) {
    if (cuMemAlloc_v2(&start, bytes)) return false;
    segments[start] = {bytes, current_stream};
    return true;
  }
  if (segments.empty()) cuMemAddressReserve(&start, size_t{1} << 36, 0, start, 0);
  for (size_t end = segments[start].bytes + bytes; segments[start].bytes < end; segments[start].bytes += PAGE)
    cuMemMap(start + segments[start].bytes, PAGE, 0, 1, 0);
  return true;
}

static uint64_t take_block(size_t requested) {
  size_t bytes = (requested + STEP - 1) / STEP * STEP;
  if (!first_fit(bytes) && !grow((bytes + PAGE - 1) / PAGE * PAGE)) {
    reportOutOfMemoryToProfiler(int64_t(bytes), 0, 0, GPU);
    throw std::bad_alloc();
  }
  uint64_t start = first_fit(bytes);
  blocks[start] = bytes;
  reportMemoryUsageToProfiler(reinterpret_cast<void *>(start), int64_t(bytes), 0, 0, GPU);
  return start;
}

namespace Native {
struct NativeCachingAllocator : Allocator {
  DataPtr allocate(size_t bytes) override {
    uint64_t start = 0;
    if (stand_in_is_off)
      cuMemAlloc_v2(&start, bytes);
    else
      start = take_block(bytes);
    return {{start}};
  }
};
static NativeCachingAllocator native;
} // namespace Native

std::atomic<Allocator *> allocator{&Native::native};

extern "C" uint64_t stand_in_allocate(size_t bytes, uint64_t stream) {
  current_stream = stream;
  try {
    return allocator.load()->allocate(bytes).words[0];
  } catch (const std::bad_alloc &) {
    return 0;
  }
}

extern "C" uint64_t stand_in_raw_alloc(size_t bytes) { return take_block(bytes); }

extern "C" void stand_in_free(uint64_t start) {
  reportMemoryUsageToProfiler(reinterpret_cast<void *>(start), -int64_t(blocks[start]), 0, 0, GPU);
  blocks.erase(start);
}
} // namespace CUDACachingAllocator
} // namespace cuda
} // namespace c10
