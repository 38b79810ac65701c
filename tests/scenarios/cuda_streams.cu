// Races between streams, and with the host. The work is so short that most of them never strike.
// Starting a process is slow, so each case has several programs, with a wait for the device between them.
// build: nvcc -g -O1 -lineinfo -arch=sm_90 -lcublas -lcuda
// options(kernels_race): --kernels
// options(kernels_are_ordered): --kernels
#include "case.h"
#include <atomic>
#include <cublas_v2.h>
#include <cuda.h>
#include <thread>

constexpr int N = 1 << 16, BYTES = N * sizeof(float);
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define IN(stream) N / 256, 256, 0, stream

__global__ void fill(float *out, float value) { out[INDEX] = value; }
__global__ void twice(float *out, const float *in) { out[INDEX] = 2 * in[INDEX]; }
__global__ void fill_every_other(float *out, int first) { out[2 * INDEX + first] = first; }
__global__ void set_flag(volatile float *flag) { *flag = 1; }
__global__ void add_up(float *sum, const float *in) { atomicAdd(sum, in[INDEX]); }

struct World {
  float *a, *b, *c, *pinned;
  cudaStream_t one, two;
  cudaEvent_t done;
  explicit World(unsigned flags = cudaStreamNonBlocking) {
    for (float **block : {&a, &b, &c}) cudaMalloc(block, 2 * BYTES), cudaMemset(*block, 0, 2 * BYTES);
    cudaMallocHost(&pinned, BYTES), memset(pinned, 0, BYTES);
    cudaStreamCreateWithFlags(&one, flags), cudaStreamCreateWithFlags(&two, flags), cudaEventCreate(&done);
    cudaDeviceSynchronize();
  }
  ~World() {
    if (cudaDeviceSynchronize()) exit(9);
    cudaFree(a), cudaFree(b), cudaFree(c), cudaFreeHost(pinned);
    cudaStreamDestroy(one), cudaStreamDestroy(two), cudaEventDestroy(done);
  }
  void order(cudaStream_t first, cudaStream_t second) { cudaEventRecord(done, first), cudaStreamWaitEvent(second, done); }
};

#define COPY(to, from, stream) cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault, stream)

// ---- Copies, fills and cuBLAS. `is_right` chooses the correct twin.

NOINLINE static void record_event(bool is_right) {
  World w;
  if (!is_right) cudaEventRecord(w.done, w.one);
  cudaMemsetAsync(w.a, 1, BYTES, w.one); // relate(calls_race): conflicts
  if (is_right) cudaEventRecord(w.done, w.one);
  cudaStreamWaitEvent(w.two, w.done);
  COPY(w.b, w.a, w.two); // expect(calls_race): stream-race bytes=262144 hint~cudaStreamWaitEvent
}

NOINLINE static void clear_then_use(bool is_right) {
  World w(is_right ? cudaStreamDefault : cudaStreamNonBlocking);
  cudaMemset(w.a, 0, BYTES);
  COPY(w.b, w.a, w.one); // expect(calls_race): stream-race
}

NOINLINE static void launch_between(bool is_right) {
  World w(cudaStreamDefault);
  for (int i = 0; i < 5; i++) fill<<<IN(0)>>>(w.c, 1);
  cudaMemsetAsync(w.a, 1, BYTES, w.one);
  fill<<<IN(is_right ? cudaStreamLegacy : cudaStreamPerThread)>>>(w.c, 1);
  COPY(w.b, w.a, w.two); // expect(calls_race): stream-race
}

NOINLINE static void copy_columns(bool is_right) {
  World w;
  cudaMemset2DAsync(w.a, 256, 1, is_right ? 128 : 132, 16, w.one);
  cudaMemcpy2DAsync(w.b, 128, w.a + 32, 256, 128, 16, cudaMemcpyDefault, w.two); // expect(calls_race): stream-race
}

NOINLINE static void scale(bool is_right) {
  World w;
  cublasHandle_t blas;
  float factor = 2;
  cublasCreate(&blas);
  if (is_right) cublasSetStream(blas, w.one);
  cublasSscal(blas, N, &factor, w.b, 1); // loading its kernel may wait for the device
  COPY(w.a, w.pinned, w.one);
  cublasSscal(blas, N, &factor, w.a, 1); // expect(calls_race): stream-race hint~cublasSetStream
  cudaDeviceSynchronize(), cublasDestroy(blas);
}

NOINLINE static void free_scratch(bool is_right) {
  World w;
  float *scratch;
  cudaMallocAsync(&scratch, BYTES, w.one);
  cudaStreamSynchronize(w.one);
  cudaMemsetAsync(scratch, 1, BYTES, w.two);
  if (is_right) w.order(w.two, w.one);
  cudaFreeAsync(scratch, w.one); // expect(calls_race): stream-race
}

NOINLINE static void refill_staging_buffer(bool is_right) {
  World w;
  for (int step = 0; step < 4; step++) {
    if (is_right) cudaEventSynchronize(w.done);
    for (int i = 0; i < N; i++) w.pinned[i] = step + 1;
    COPY(w.a, w.pinned, w.one); // expect(calls_race): stream-race count=3
    cudaEventRecord(w.done, w.one);
    twice<<<IN(w.one)>>>(w.b, w.a);
  }
}

NOINLINE static void capture(bool is_right) {
  World w;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamBeginCapture(w.one, cudaStreamCaptureModeGlobal);
  if (!is_right) w.order(w.one, w.two);
  cudaMemsetAsync(w.a, 1, BYTES, w.one);
  if (is_right) w.order(w.one, w.two);
  COPY(w.b, w.a, w.two); // expect(calls_race): stream-race message~graph
  w.order(w.two, w.one);
  twice<<<IN(w.one)>>>(w.c, w.b);
  cudaStreamEndCapture(w.one, &graph), cudaGraphInstantiate(&runnable, graph, 0);
  for (int i = 0; i < 3; i++) cudaGraphLaunch(runnable, w.one);
  cudaStreamSynchronize(w.one), cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph);
}

// The allocation is small, so that its pages stay mapped and the faulty copy does no harm.
NOINLINE static void capture_from_the_heap(bool is_right) {
  World w;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  void *source = calloc(1, 256);
  cudaStreamBeginCapture(w.one, cudaStreamCaptureModeGlobal);
  cudaMemcpyAsync(w.a, source, 256, cudaMemcpyHostToDevice, w.one); // expect(calls_race): use-after-free
  cudaStreamEndCapture(w.one, &graph), cudaGraphInstantiate(&runnable, graph, 0);
  if (!is_right) free(source);
  cudaGraphLaunch(runnable, w.one);
  cudaStreamSynchronize(w.one), cudaGraphExecDestroy(runnable), cudaGraphDestroy(graph);
  if (is_right) free(source);
}

static void run_calls(bool is_right) {
  for (auto program : {record_event, clear_then_use, launch_between, copy_columns, scale, free_scratch,
                       refill_staging_buffer, capture, capture_from_the_heap})
    program(is_right);
}

static std::atomic<bool> has_run;

// Each of these orders stream two after stream one.
static void (*const ways_to_order[])(World &) = {
    [](World &w) { w.order(w.one, w.two); },
    [](World &w) { while (cudaStreamQuery(w.one) == cudaErrorNotReady) continue; },
    [](World &w) { std::thread([&] { cudaStreamSynchronize(w.one); }).join(); },
    [](World &w) { cudaMemcpyAsync(&has_run, w.c, 1, cudaMemcpyDeviceToHost, w.one); },
    [](World &w) {
      has_run = false;
      cudaLaunchHostFunc(w.one, [](void *flag) { *static_cast<std::atomic<bool> *>(flag) = true; }, &has_run);
      while (!has_run) continue;
    },
    [](World &w) {
      has_run = false;
      cudaStreamAddCallback(w.one, [](cudaStream_t, cudaError_t, void *) { has_run = true; }, nullptr, 0);
      while (!has_run) continue;
    },
    [](World &w) {
      cuStreamWriteValue32(w.one, (CUdeviceptr)w.c, 7, 0);
      cuStreamWaitValue32(w.two, (CUdeviceptr)w.c, 7, CU_STREAM_WAIT_VALUE_EQ);
    },
};

CASE(calls_race) { run_calls(false); }

CASE(calls_are_ordered) {
  run_calls(true);
  for (auto order : ways_to_order) {
    World w;
    cudaMemsetAsync(w.a, 1, BYTES, w.one);
    order(w);
    COPY(w.b, w.a, w.two);
  }
  World w;
  cudaMemsetAsync(w.a, 1, BYTES, w.one);
  set_flag<<<1, 1, 0, w.one>>>(w.pinned);
  while (!*(volatile float *)w.pinned) continue;
  COPY(w.b, w.a, w.two);
}

// ---- Kernels

// The correct twin also gives the result to a system call, and sends it back before it has arrived.
NOINLINE static void fetch_result(bool is_right) {
  World w;
  fill<<<IN(w.one)>>>(w.a, 1);
  COPY(w.pinned, w.a, w.one); // expect(kernels_race): stream-race message~host
  if (is_right) {
    twice<<<IN(w.one)>>>(w.c, w.pinned);
    cudaEventRecord(w.done, w.one), cudaEventSynchronize(w.done);
    FILE *file = tmpfile();
    if (fwrite(w.pinned, 1, BYTES, file) != BYTES || fclose(file) || w.pinned[N / 2] != 1) exit(8);
    COPY(w.pinned, w.a, w.one), COPY(w.b, w.pinned, w.one);
  } else {
    printf("%g\n", w.pinned[N / 2]);
  }
}

CASE(kernels_race) {
  fetch_result(false);
  {
    World w;
    fill<<<IN(w.one)>>>(w.a, 1);
    twice<<<IN(w.two)>>>(w.b, w.a); // expect(kernels_race): stream-race
  }
  {
    World w;
    twice<<<IN(w.one)>>>(w.b, w.a);
    COPY(w.a, w.pinned, w.two); // expect(kernels_race): stream-race
  }
  {
    World w;
    float *scratch;
    cudaMallocAsync(&scratch, BYTES, w.one);
    cudaStreamSynchronize(w.one);
    fill<<<IN(w.two)>>>(scratch, 1);
    cudaFreeAsync(scratch, w.one); // expect(kernels_race): stream-race
  }
}

CASE(kernels_are_ordered) {
  fetch_result(true);
  for (auto order : ways_to_order) {
    World w;
    fill<<<IN(w.one)>>>(w.a, 1);
    order(w);
    twice<<<IN(w.two)>>>(w.b, w.a);
  }
  { World w; fill<<<IN(w.one)>>>(w.a, 1); fill<<<IN(w.two)>>>(w.a + N, 2); }
  { World w; fill_every_other<<<IN(w.one)>>>(w.a, 0); fill_every_other<<<IN(w.two)>>>(w.a, 1); }
  { World w; twice<<<IN(w.one)>>>(w.b, w.a); twice<<<IN(w.two)>>>(w.c, w.a); }
  { World w; add_up<<<IN(w.one)>>>(w.c, w.a); add_up<<<IN(w.two)>>>(w.c, w.b); }
}
