// Bad releases, failed calls and copies that overrun, beside what only looks like them.
// build: nvcc -g -O1 -arch=native -lcuda
// build: nvcc -g -O0 -arch=native -cudart shared --default-stream per-thread -lcuda
#include "case.h"
#include <cuda.h>
#include <thread>

#define DONE cudaDeviceSynchronize()
static const size_t too_much = (size_t)1 << 42;

__global__ void touch(int *p) { *p = 1; }
template <class T> __global__ void fill(T *p) { *p = 1; }
namespace detector { __global__ void clear(int *p) { *p = 0; } }

CASE(interior_pointer) {
  char *p;
  cudaMalloc(&p, 4096); // relate(interior_pointer): acquired
  cudaFree(p + 512);    // expect(interior_pointer): bad-release
  DONE;
}

CASE(wrong_function) {
  void *pinned, *device;
  cudaMallocHost(&pinned, 4096); cudaMalloc(&device, 4096);
  cudaFree(pinned);     // expect(wrong_function): bad-release resource=pinned-memory
  cudaFreeHost(device); // expect(wrong_function): bad-release resource=device-memory
  DONE;
}

CASE(never_acquired) {
  cudaFree(malloc(64)); // expect(never_acquired): bad-release
  DONE;
}

CASE(event_destroyed_twice) { // may-die(event_destroyed_twice)
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventDestroy(event); // relate(event_destroyed_twice): freed
  cudaEventDestroy(event); // expect(event_destroyed_twice): bad-release resource=event
  DONE;
}

CASE(ordered_free_twice) {
  void *p;
  cudaMallocAsync(&p, 256, 0); cudaFreeAsync(p, 0);
  cudaFreeAsync(p, 0); // expect(ordered_free_twice): bad-release
  DONE;
}

CASE(freed_after_reset) {
  void *p;
  cudaMalloc(&p, 4096);
  cudaDeviceReset(); // relate(freed_after_reset): context-ended
  cudaFree(p);       // expect(freed_after_reset): bad-release
  DONE;
}

CASE(other_thread_goes_on_after_reset) {
  void *p;
  cudaMalloc(&p, 64); cudaFree(p);
  std::thread([] { cudaDeviceReset(); }).join();
  cudaMalloc(&p, 64); cudaMemset(p, 0, 64); cudaFree(p);
  std::thread([] { cudaDeviceReset(); }).join();
  DONE;
}

CASE(freed_in_another_thread) {
  void *p; cudaStream_t stream;
  std::thread([&] { cudaMalloc(&p, 64); cudaStreamCreate(&stream); }).join();
  std::thread([&] { cudaMemsetAsync(p, 0, 64, stream); }).join();
  std::thread([&] { cudaStreamDestroy(stream); }).join();
  std::thread([&] { cudaFree(p); }).join();
}

CASE(out_of_memory) {
  void *held, *more = NULL;
  cudaMalloc(&held, 1 << 28);  // relate(out_of_memory): holder
  cudaMalloc(&more, too_much); // expect(out_of_memory): api-error count=1
  cudaMemset(more, 0, 64);     // relate(out_of_memory): followed
  cudaFree(more); cudaFree(held);
  DONE;
}

CASE(out_of_memory_then_another_buffer) {
  void *first = NULL, *second;
  cudaMalloc(&first, too_much); // expect(out_of_memory_then_another_buffer): api-error
  cudaMalloc(&second, 64);
  cudaFree(second);
  DONE;
}

CASE(retry_with_less) {
  void *p; size_t bytes = too_much;
  while (cudaMalloc(&p, bytes) != cudaSuccess) bytes >>= 8; // expect(retry_with_less): api-error severity=note
  cudaFree(p);
  DONE;
}

CASE(fall_back_to_host_memory) {
  void *p;
  if (cudaMalloc(&p, too_much) == cudaSuccess) return;
  cudaMallocHost(&p, 4096);
  cudaFreeHost(p);
  DONE;
}

CASE(gives_up_after_failure) { // may-die(gives_up_after_failure)
  void *a, *b;
  cudaMalloc(&a, 64);                  // relate(gives_up_after_failure): holder
  if (cudaMalloc(&b, too_much)) exit(1); // expect(gives_up_after_failure): api-error
}

CASE(kernel_faults) {
  int *p;
  cudaMalloc(&p, 4);
  touch<<<1, 1>>>(NULL);
  cudaDeviceSynchronize(); // expect(kernel_faults): api-error
  touch<<<1, 1>>>(p);
  cudaFree(p);
  DONE;
}

CASE(launches_of_other_shapes_fail) {
  fill<float><<<1, 4096>>>(NULL);     // expect(launches_of_other_shapes_fail): api-error
  detector::clear<<<1, 4096>>>(NULL); // expect(launches_of_other_shapes_fail): api-error
  DONE;
}

CASE(probes) {
  int host, value; unsigned type; CUcontext context; CUdevice device; void *p;
  cuCtxGetDevice(&device); cuInit(0); cuCtxGetDevice(&device);
  cudaMalloc(&p, 4);
  cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&host);
  cudaDeviceGetAttribute(&value, (cudaDeviceAttr)9999, 0);
  cudaHostGetDevicePointer((void **)&context, &host, 0);
  cudaStreamQuery(0);
  cudaFree(p);
}

CASE(driver_call_without_context) {
  CUdeviceptr p;
  cuInit(0);
  cuMemAlloc(&p, 64); // expect(driver_call_without_context): api-error
  asm volatile("");
}

CASE(not_allowed_in_capture) {
  cudaStream_t stream; cudaGraph_t graph; int *p;
  cudaStreamCreate(&stream); cudaMalloc(&p, 4);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaStreamSynchronize(stream); // expect(not_allowed_in_capture): api-error
  touch<<<1, 1, 0, stream>>>(p);
  cudaStreamEndCapture(stream, &graph); // relate(not_allowed_in_capture): followed
  cudaFree(p); cudaStreamDestroy(stream);
}

NOINLINE static void transfers(size_t extra) {
  char *block, *pooled, *pinned, *grid; size_t pitch; static char host[1 << 16];
  cudaMalloc(&block, 1000); cudaMallocAsync(&pooled, 1000, 0); cudaMallocHost(&pinned, 500); cudaMallocPitch(&grid, &pitch, 512, 8);
  cudaMemset(block, 0, 1000 + extra);                                        // expect(overruns): out-of-bounds
  cudaMemcpy(host, block + 500, 500 + extra, cudaMemcpyDeviceToHost);        // expect(overruns): out-of-bounds
  cudaMemcpyAsync(pooled, host, 1000 + extra, cudaMemcpyHostToDevice);       // expect(overruns): out-of-bounds
  cudaMemcpy(pinned, block, 500 + extra, cudaMemcpyDefault);                 // expect(overruns): out-of-bounds resource=pinned-memory
  cudaMemset2D(grid, pitch, 0, 512, 8 + extra);                              // expect(overruns): out-of-bounds
  cudaMemcpy2D(grid, pitch, host, 512, 512, 8 + extra, cudaMemcpyHostToDevice); // expect(overruns): out-of-bounds
  cudaMemcpy3DParms box = {};
  box.srcPtr = make_cudaPitchedPtr(host, 512, 512, 4), box.dstPtr = make_cudaPitchedPtr(grid, pitch, 512, 4);
  box.extent = make_cudaExtent(512, 4, 2 + extra), box.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&box); // expect(overruns): out-of-bounds
  cudaFree(block); cudaFree(pooled); cudaFreeHost(pinned); cudaFree(grid);
  DONE;
}
CASE(overruns) { transfers(1); }
CASE(exact_fits) { transfers(0); }

CASE(copy_into_freed_block) {
  char *p, *other, host[64] = {};
  cudaMalloc(&other, 64); cudaMalloc(&p, 64);
  cudaFree(p);                                     // relate(copy_into_freed_block): freed
  cudaMemcpy(p, host, 64, cudaMemcpyHostToDevice); // expect(copy_into_freed_block): use-after-free
  cudaFree(other);
}

CASE(runtime_only_errors) { // options(runtime_only_errors): --api-errors all
  char *p, host[4];
  cudaSetDevice(99); // expect(runtime_only_errors): api-error
  cudaMalloc(&p, 4);
  cudaMemcpy(p, host, 4, (cudaMemcpyKind)77); // expect(runtime_only_errors): api-error
  touch<<<1, 4096>>>(NULL);                   // expect(runtime_only_errors): api-error count=1
  cudaGetLastError(); cudaFree(p);
  cudaFree(p); // expect(runtime_only_errors): bad-release count=1
  DONE;
}

static struct Global {
  void *p;
  ~Global() {
    if (p) cudaFree(p); // expect(late_free_told_apart): api-error severity=note
    asm volatile("");
  }
} global;

CASE(late_free_looks_like_leak) {
  cudaMalloc(&global.p, 64); // expect(late_free_looks_like_leak): leak severity=warning hint~destructor
  DONE;
}

CASE(late_free_told_apart) { // options(late_free_told_apart): --api-errors all
  cudaMalloc(&global.p, 64);
  DONE;
}
