// build: nvcc -g -O2 -lineinfo -arch=sm_90
// build: nvcc -g -O2 -lineinfo -gencode arch=compute_90,code=sm_90
// options: --kernels
// Races of kernels with other streams. The work is so short that the results are right: nothing orders it.
#include "device_block.h"

#include <cuda/atomic>
#include <unistd.h>

constexpr int N = 1 << 16, BYTES = N * sizeof(float);
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define IN(stream) N / 256, 256, 0, stream

__global__ void fill(float *out, float value) { out[INDEX] = value; }
__global__ void twice(float *out, const float *in) { out[INDEX] = 2 * in[INDEX]; }
__global__ void add_up(float *sum, const float *in) { atomicAdd(sum, in[INDEX]); }
__global__ void count_every_other(char *bytes, int first) { bytes[2 * INDEX + first] += 1; }

struct Streams {
  cudaStream_t one, two, three;
  Streams() {
    for (cudaStream_t *each : {&one, &two, &three}) OK(cudaStreamCreateWithFlags(each, cudaStreamNonBlocking));
  }
  ~Streams() {
    for (cudaStream_t each : {one, two, three}) cudaStreamDestroy(each);
  }
};

static void settle() { OK(cudaDeviceSynchronize()); }

CASE(unordered) {
  Block<float> a(N), b(N), c(N), large(64 * N);
  Streams s;
  settle();
  fill<<<IN(s.one)>>>(a.p, 1); // relate(unordered): conflicts
  usleep(20000);
  twice<<<IN(s.two)>>>(b.p, a.p); // expect(unordered): stream-race
  settle();

  // The third stream runs the same kernel at the same time, on bytes that are its own.
  fill<<<IN(s.three)>>>(large.p + N, 1);
  fill<<<IN(s.one)>>>(large.p + 5 * N + 64, 1);
  fill<<<IN(s.three)>>>(large.p + 2 * N, 1);
  twice<<<IN(s.two)>>>(b.p, large.p + 5 * N + 64); // expect(unordered): stream-race
  settle();

  twice<<<IN(s.one)>>>(b.p, a.p);
  OK(cudaMemcpyAsync(a.p, c.p, BYTES, cudaMemcpyDeviceToDevice, s.two)); // expect(unordered): stream-race
  settle();

  add_up<<<IN(s.one)>>>(c.p, a.p);
  twice<<<1, 1, 0, s.two>>>(b.p, c.p); // expect(unordered): stream-race
  settle();

  float *scratch;
  OK(cudaMallocAsync(&scratch, BYTES, s.one));
  OK(cudaStreamSynchronize(s.one));
  fill<<<IN(s.two)>>>(scratch, 1);
  usleep(200000);
  OK(cudaFreeAsync(scratch, s.one)); // expect(unordered): stream-race
  settle();
}

struct Quad { float x, y, z, w; } __attribute__((aligned(16)));
// The compiler may load all of a structure for two of its fields.
__global__ void add_ends(float *out, const Quad *in) {
  Quad quad = in[INDEX];
  out[INDEX] = quad.x + quad.z + quad.w;
}
__global__ void set_y(Quad *out) { out[INDEX].y = 1; }

CASE(ordered_or_apart) {
  Block<float> a(2 * N), b(N), c(N);
  Block<char> bytes(2 * N);
  Block<Quad> quads(N);
  Streams s;
  cudaEvent_t done;
  OK(cudaEventCreate(&done));
  for (int step = 0; step < 20; step++) {
    settle();
    fill<<<IN(s.one)>>>(a.p, 1);
    fill<<<IN(s.two)>>>(a.p + N, 2);
    OK(cudaEventRecord(done, s.one));
    OK(cudaStreamWaitEvent(s.three, done));
    twice<<<IN(s.three)>>>(b.p, a.p);
    twice<<<IN(s.one)>>>(c.p, a.p);
    settle();
    add_up<<<IN(s.one)>>>(c.p, a.p);
    add_up<<<IN(s.two)>>>(c.p, b.p);
    count_every_other<<<IN(s.one)>>>(bytes.p, 0);
    count_every_other<<<IN(s.two)>>>(bytes.p, 1);
    settle();
    add_ends<<<IN(s.one)>>>(b.p, quads.p);
    set_y<<<IN(s.two)>>>(quads.p);
  }
  settle();
  MUST(c.read()[0] == 2 + 3 * N && bytes.read() == std::vector<char>(2 * N, 20));
  OK(cudaEventDestroy(done));
}

// Every wait gives up after some seconds.
constexpr int PATIENCE = 1 << 22;

__global__ void set_flag(int *flag) { *flag = 1; }
__global__ void await_flag(volatile int *flag) {
  for (int i = 0; i < PATIENCE && !*flag; i++) __nanosleep(1000);
}
__global__ void await_atomically(int *flag) {
  for (int i = 0; i < PATIENCE && !atomicAdd(flag, 0); i++) __nanosleep(1000);
}
__global__ void publish(float *out, int *flag) {
  *out = 1;
  cuda::atomic_ref<int, cuda::thread_scope_device>(*flag).store(1, cuda::memory_order_release);
}
__global__ void take_if_published(float *out, const float *in, int *flag) {
  if (cuda::atomic_ref<int, cuda::thread_scope_device>(*flag).load(cuda::memory_order_acquire)) *out = 2 * *in;
}
__global__ void add_under_lock(float *sum, int *lock) {
  for (int i = 0; i < PATIENCE && atomicCAS(lock, 0, 1); i++) __nanosleep(1000);
  __threadfence();
  *sum += 1;
  __threadfence();
  atomicExch(lock, 0);
}

// unchecked(flags_and_locks): may use flags or locks
CASE(flags_and_locks) {
  Block<float> a(N), b(N);
  Block<int> flags(4);
  Streams s;
  int *on_host;
  OK(cudaMallocHost(&on_host, sizeof *on_host));
  *on_host = 0;
  settle();
  for (int flag : {0, 1}) {
    fill<<<IN(s.one)>>>(a.p, 1);
    set_flag<<<1, 1, 0, s.one>>>(flags.p + flag);
    if (flag)
      await_atomically<<<1, 1, 0, s.two>>>(flags.p + flag);
    else
      await_flag<<<1, 1, 0, s.two>>>(flags.p + flag);
    twice<<<IN(s.two)>>>(b.p, a.p);
    settle();
  }

  publish<<<1, 1, 0, s.one>>>(a.p, flags.p + 2);
  take_if_published<<<1, 1, 0, s.two>>>(b.p, a.p, flags.p + 2);
  settle();

  add_under_lock<<<1, 1, 0, s.one>>>(a.p, flags.p + 3);
  add_under_lock<<<1, 1, 0, s.two>>>(a.p, flags.p + 3);
  settle();
  MUST(a.read()[0] == 3);

  fill<<<IN(s.one)>>>(a.p, 1);
  set_flag<<<1, 1, 0, s.one>>>(on_host);
  while (!*(volatile int *)on_host) {}
  twice<<<IN(s.two)>>>(b.p, a.p);
  settle();
  OK(cudaFreeHost(on_host));
}

// It makes far more accesses than are traced, so its first writes must be marked on both ways.
__global__ void smooth(float *out, const float *in, int count) {
  for (int i = INDEX; i < count; i += gridDim.x * blockDim.x) {
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += in[(i + k * 1024) % count];
    out[i] = sum;
  }
}
__global__ void overrun(float *out) { out[INDEX + 1] = 1; } // expect(long_kernels): out-of-bounds

CASE(long_kernels) {
  constexpr int COUNT = 256 * N;
  Block<float> a(COUNT, UNWRITTEN), b(COUNT, UNWRITTEN), c(COUNT, UNWRITTEN), small(N);
  Streams s;
  settle();
  fill<<<COUNT / 256, 256, 0, s.one>>>(a.p, 1);
  smooth<<<1024, 256, 0, s.one>>>(b.p, a.p, COUNT);
  overrun<<<IN(s.two)>>>(small.p);
  smooth<<<1024, 256, 0, s.one>>>(c.p, b.p, COUNT);
  settle();
  MUST(c.read() == std::vector<float>(COUNT, 256));

  fill<<<COUNT / 256, 256, 0, s.one>>>(a.p, 1);
  smooth<<<1024, 256, 0, s.two>>>(b.p, a.p, COUNT); // expect(long_kernels): stream-race
  settle();
}
