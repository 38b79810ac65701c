// build: nvcc -g -O2 -lineinfo -arch=sm_90 -lcuda
// options: --kernels
// Programs whose kernels or streams wait for the host, while the host allocates, frees and copies.
#include "device_block.h"

#include <atomic>
#include <cuda.h>
#include <thread>

struct Mailbox { int has_started, may_go, gave_up, sum; int *data; int count; };

__device__ unsigned long long nanoseconds() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// Waits for the host, for ten seconds at most, and then adds up what the mailbox points to.
__global__ void serve(volatile Mailbox *box) {
  if (threadIdx.x == 0) {
    if (blockIdx.x == gridDim.x - 1) box->has_started = 1;
    for (auto start = nanoseconds(); !box->may_go && !box->gave_up;)
      if (nanoseconds() - start > 10000000000) box->gave_up = 1;
  }
  __syncthreads();
  if (threadIdx.x || blockIdx.x) return;
  const volatile int *data = box->data;
  int sum = 0;
#pragma unroll 1
  for (int i = 0; i < box->count; i++)
    sum += data[i]; // expect(served_too_little): uninitialized-read expect(served_past_the_end): out-of-bounds
  box->sum = sum;
}
__global__ void set_first(int *p, int n) { if (threadIdx.x < n) p[threadIdx.x] = 1; }
__global__ void twice(int *out, const int *in) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; // expect(freed_in_another_stream): use-after-free expect(copied_too_little_beside_a_kernel): uninitialized-read count=1
}

struct Stream {
  cudaStream_t s;
  Stream() { OK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(s); }
  operator cudaStream_t() const { return s; }
};

// A mailbox, and 256 ones in pinned memory.
struct Host {
  volatile Mailbox *box;
  int *ones;
  Host() {
    cudaFuncAttributes attributes; // loading a kernel later would wait for those that run
    OK(cudaFuncGetAttributes(&attributes, serve) || cudaFuncGetAttributes(&attributes, set_first) || cudaFuncGetAttributes(&attributes, twice));
    OK(cudaMallocHost((void **)&box, sizeof *box) || cudaMallocHost(&ones, 1024));
    memset((void *)box, 0, sizeof *box);
    for (int i = 0; i < 256; i++) ones[i] = 1;
  }
  ~Host() { cudaFreeHost((void *)box), cudaFreeHost(ones); }
  void fill_the_gpu(cudaStream_t stream) {
    int processors, each;
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, serve, 1024, 0));
    serve<<<processors * each, 1024, 0, stream>>>(box);
    while (!box->has_started) {}
  }
  int finish(int *data = nullptr, int count = 0) {
    box->data = data, box->count = count;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    box->may_go = 1;
    OK(cudaDeviceSynchronize());
    MUST(!box->gave_up);
    return box->sum;
  }
};

static void serve_new_block(size_t allocated, int copied, int read) {
  Host host; Stream busy, copies; int *data;
  host.fill_the_gpu(busy);
  OK(cudaMalloc(&data, allocated));
  OK(cudaMemcpyAsync(data, host.ones, 4 * copied, cudaMemcpyHostToDevice, copies) || cudaStreamSynchronize(copies));
  int sum = host.finish(data, read);
  MUST(sum == read || copied < read);
  OK(cudaFree(data));
}
CASE(served_a_new_block) { serve_new_block(1024, 256, 256); }
CASE(served_part_of_a_large_block) { serve_new_block(100 << 20, 100, 100); }
CASE(served_too_little) { serve_new_block(1024, 100, 101); }
CASE(served_past_the_end) { serve_new_block(1024, 256, 257); }

CASE(copies_beside_a_full_gpu) {
  Host host; Stream busy, copies; Block<int> part(1024, UNWRITTEN); int pageable[64];
  set_first<<<1, 64, 0, busy>>>(part.p, 64);
  host.fill_the_gpu(busy);
  OK(cudaMemcpyAsync(host.ones, part.p, 256, cudaMemcpyDeviceToHost, copies));
  OK(cudaMemcpyAsync((char *)part.p + 1001, host.ones, 7, cudaMemcpyHostToDevice, copies));
  OK(cudaMemcpy2DAsync(part.p + 512, 64, host.ones, 8, 8, 20, cudaMemcpyHostToDevice, copies));
  OK(cuStreamWriteValue32(copies, (CUdeviceptr)(part.p + 64), 1, 0));
  OK(cudaStreamSynchronize(copies));
  OK(cudaMemcpy(pageable, part.p, sizeof pageable, cudaMemcpyDeviceToHost));
  MUST(host.finish(part.p, 65) == 65 && pageable[63] == 1);
}

CASE(unwritten_copied_beside_a_full_gpu) {
  Host host; Stream busy, copies; Block<int> part(256, UNWRITTEN);
  host.fill_the_gpu(busy);
  cudaMemcpyAsync(host.ones, part.p, 1024, cudaMemcpyDeviceToHost, copies); // expect(unwritten_copied_beside_a_full_gpu): uninitialized-read severity=warning
  OK(cudaStreamSynchronize(copies));
  host.finish();
}

// The copies are queued first, behind a host function, and the kernel that waits for them overtakes them.
CASE(copies_overtaken_by_a_full_gpu) {
  Host host; Stream busy, copies; Block<int> part(1024, UNWRITTEN);
  OK(cudaLaunchHostFunc(copies, [](void *box) { while (!((volatile Mailbox *)box)->has_started) {} }, (void *)host.box));
  OK(cudaMemcpyAsync(part.p, host.ones, 1023, cudaMemcpyHostToDevice, copies));
  OK(cudaMemcpyAsync(host.ones, part.p, 512, cudaMemcpyDeviceToHost, copies));
  host.fill_the_gpu(busy);
  OK(cudaStreamSynchronize(copies));
  MUST(host.finish(part.p, 255) == 255);
}

// Together these blocks are more than the checker holds back.
CASE(frees_beside_a_full_gpu) {
  Host host; Stream busy, other; void *plain, *small, *pooled[6];
  OK(cudaMallocAsync(&small, 100, other));
  OK(cudaMalloc(&plain, 100 << 20) || cudaFree(plain));
  for (auto &each : pooled) OK(cudaMallocAsync(&each, 150 << 20 >> (&each - pooled) % 2, other));
  OK(cudaStreamSynchronize(other));
  host.fill_the_gpu(busy);
  for (int i = 0; i < 6; i++) OK(cudaFreeAsync(pooled[i], i < 3 ? busy : other));
  OK(cudaMallocAsync(&pooled[0], 1 << 20, other) || cudaFreeAsync(pooled[0], other));
  OK(cudaFree(small));
  cudaEvent_t done;
  OK(cudaEventCreate(&done) || cudaEventRecord(done, other) || cudaEventSynchronize(done) || cudaEventDestroy(done));
  host.finish();
}

// There are more of these streams than the GPU has queues, so the checker's own is held up too.
CASE(allocation_beside_held_streams) {
  Host host; Stream held[40]; Block<int> out(256); int *data;
  for (auto &stream : held) {
    OK(cuStreamWaitValue32(stream, (CUdeviceptr)&host.box->may_go, 1, CU_STREAM_WAIT_VALUE_EQ));
    set_first<<<1, 256, 0, stream>>>(out.p, 256);
    OK(cudaMemcpyAsync(out.p, host.ones, 1024, cudaMemcpyHostToDevice, stream));
  }
  std::atomic<bool> is_allocated{false};
  std::thread alarm([&] {
    for (int ms = 0; ms < 10000 && !is_allocated; ms++) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (!is_allocated) host.box->gave_up = host.box->may_go = 1;
  });
  OK(cudaMalloc(&data, 8 << 20));
  is_allocated = true;
  alarm.join();
  host.finish();
  set_first<<<1, 256>>>(data, 256), twice<<<1, 256>>>(out.p, data);
  OK(cudaFree(data));
}

// The copy to the host is asked for before the kernel that writes its source.
CASE(copy_held_until_a_later_kernel) {
  Host host; Stream copies, work; Block<int> data(256, UNWRITTEN);
  OK(cuStreamWaitValue32(copies, (CUdeviceptr)&host.box->may_go, 1, CU_STREAM_WAIT_VALUE_EQ));
  OK(cudaMemcpyAsync(host.ones, data.p, 1024, cudaMemcpyDeviceToHost, copies));
  set_first<<<1, 256, 0, work>>>(data.p, 256);
  OK(cudaStreamSynchronize(work));
  host.finish();
}

static void follow(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event;
  OK(cudaEventCreate(&event) || cudaEventRecord(event, earlier) || cudaStreamWaitEvent(later, event) || cudaEventDestroy(event));
}

static void copy_then_read_in_another_stream(int copied) {
  Host host; Stream first, second; Block<int> in(256, UNWRITTEN), out(256);
  OK(cudaDeviceSynchronize()); // these streams do not wait for the fill of `out`
  set_first<<<1, 256, 0, first>>>(out.p, 256);
  OK(cudaMemcpyAsync(in.p, host.ones, 4 * copied, cudaMemcpyHostToDevice, first));
  follow(second, first);
  twice<<<1, 256, 0, second>>>(out.p, in.p);
  host.finish();
}
CASE(copied_beside_a_kernel) { copy_then_read_in_another_stream(256); }
CASE(copied_too_little_beside_a_kernel) { copy_then_read_in_another_stream(255); }

CASE(freed_in_another_stream) {
  Host host; Stream first, second; Block<int> out(256); int *in;
  OK(cudaDeviceSynchronize());
  OK(cudaMallocAsync(&in, 1024, first));
  set_first<<<1, 256, 0, first>>>(in, 256);
  OK(cudaFreeAsync(in, first));
  follow(second, first);
  twice<<<1, 256, 0, second>>>(out.p, in);
  host.finish();
}
