// A STAND-IN for the CUDA driver, with the calls of generated programs that use streams. It is never
// installed.
//
// It runs no work and has no memory. It only hands out handles, and knows which streams are being captured.
// Its caller makes one call at a time.
#include <stddef.h>
#include <stdint.h>

enum { MOST_HANDLES = 1 << 10, MOST_HOST_FUNCTIONS = 64, FIRST_HANDLE = 0x1000, MEMORY_DEVICE = 2 };

static int context;
static uint64_t next_handle = FIRST_HANDLE, next_address = 0x70000000;
static uint64_t graph_of[MOST_HANDLES]; // the capture that a recent stream or an event is in, or 0

static struct {
  void (*function)(void *);
  void *data;
} host_functions[MOST_HOST_FUNCTIONS];
static size_t queued, finished;

// Events have handles that the program chooses, below those of streams.
static uint64_t *capture_of(uint64_t handle) {
  uint64_t half = MOST_HANDLES / 2;
  return &graph_of[handle % half + (handle >= FIRST_HANDLE ? half : 0)];
}

static int hand_out(uint64_t *handle) {
  *handle = next_handle++;
  return 0;
}

int cuCtxGetCurrent(void **current) {
  *current = &context;
  return 0;
}

int cuMemAlloc_v2(uint64_t *address) {
  *address = next_address += 0x1000;
  return 0;
}

// Like the real driver, it gives out the same address again.
int cuMemAllocAsync(uint64_t *address) {
  *address = 0x60000000;
  return 0;
}

// The recorder asks for the type of memory first.
int cuPointerGetAttributes(unsigned count, const int *attributes, unsigned **values) {
  (void)attributes;
  for (unsigned i = 0; i < count; i++) *values[i] = i ? 0 : MEMORY_DEVICE;
  return 0;
}

int cuStreamCreate(uint64_t *stream) { return hand_out(stream); }
int cuGraphInstantiateWithFlags(uint64_t *runnable) { return hand_out(runnable); }
int cuStreamBeginCapture_v2(uint64_t stream) { return hand_out(capture_of(stream)); }

int cuStreamEndCapture(uint64_t stream, uint64_t *graph) {
  *graph = *capture_of(stream);
  for (size_t i = 0; i < MOST_HANDLES; i++) graph_of[i] = 0;
  return 0;
}

int cuStreamGetCaptureInfo_v2(uint64_t stream, int *status, uint64_t *id, uint64_t *graph) {
  *status = *capture_of(stream) != 0;
  if (id) *id = *capture_of(stream);
  if (graph) *graph = *capture_of(stream);
  return 0;
}

int cuEventRecord(uint64_t event, uint64_t stream) {
  *capture_of(event) = *capture_of(stream);
  return 0;
}

int cuStreamWaitEvent(uint64_t stream, uint64_t event) {
  if (*capture_of(event)) *capture_of(stream) = *capture_of(event);
  return 0;
}

int cuLaunchHostFunc(uint64_t stream, void (*function)(void *), void *data) {
  (void)stream;
  host_functions[queued % MOST_HOST_FUNCTIONS].function = function;
  host_functions[queued++ % MOST_HOST_FUNCTIONS].data = data;
  return 0;
}

// Runs the oldest host function that has not run yet.
int run_host_function(void) {
  size_t index = finished++ % MOST_HOST_FUNCTIONS;
  host_functions[index].function(host_functions[index].data);
  return 0;
}

#define SUCCEEDS(name)                                                                                       \
  int name(void) { return 0; }
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuMemcpyDtoDAsync_v2)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuMemsetD2D8Async)
SUCCEEDS(cuMemFreeAsync)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuGraphLaunch)
