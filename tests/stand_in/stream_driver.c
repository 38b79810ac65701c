// A STAND-IN for the CUDA driver's streams, for tests on machines without a GPU. It is never installed.
//
// Its memory is the host's. It runs no kernels and makes no copies, and a host function runs at the next
// wait.
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_READY = 600, HOST = 1, DEVICE = 2, MEMORY_TYPE = 2, MOST_BLOCKS = 256, FIRST_STREAM = 0x100 };
typedef uint64_t handle;

static handle handle_count = 0x10000;
static int make(handle *made) {
  *made = handle_count += 16;
  return 0;
}

// ---- Contexts

static _Thread_local handle context = 0x1000;
int cuCtxGetCurrent(handle *current) { return !(*current = context); }
int cuCtxSetCurrent(handle current) { return !(context = current); }

// ---- Memory

static struct block {
  char *start;
  size_t bytes;
  unsigned type;
} blocks[MOST_BLOCKS];
static size_t block_count;

// Freed memory is never given out again.
static int allocate(void **start, size_t bytes, unsigned type) {
  *start = calloc(1, bytes);
  blocks[block_count++] = (struct block){*start, bytes, type};
  return 0;
}
int cuMemAlloc_v2(void **start, size_t bytes) { return allocate(start, bytes, DEVICE); }
int cuMemAllocAsync(void **start, size_t bytes) { return allocate(start, bytes, DEVICE); }
int cuMemAllocHost_v2(void **start, size_t bytes) { return allocate(start, bytes, HOST); }

int cuPointerGetAttributes(unsigned count, const int *attributes, unsigned **answers, const char *address) {
  unsigned type = 0;
  for (size_t i = 0; i < block_count; i++)
    if (address >= blocks[i].start && address < blocks[i].start + blocks[i].bytes) type = blocks[i].type;
  for (unsigned i = 0; i < count; i++) *answers[i] = attributes[i] == MEMORY_TYPE ? type : 0;
  return 0;
}

// ---- Streams, whose handles are used again

enum { MOST_STREAMS = 16 };
static bool is_stream_taken[MOST_STREAMS];
static handle graph_of_stream[MOST_STREAMS], capturing_graph;

int cuStreamCreate(handle *stream) {
  size_t index = 0;
  while (is_stream_taken[index]) index++;
  is_stream_taken[index] = true;
  *stream = FIRST_STREAM + index;
  return 0;
}

int cuStreamDestroy_v2(handle stream) {
  is_stream_taken[stream - FIRST_STREAM] = false;
  return 0;
}

static void (*host_function)(void *);
static void *host_data;

int cuLaunchHostFunc(handle stream, void (*function)(void *), void *data) {
  (void)stream;
  host_function = function;
  host_data = data;
  return 0;
}

void stand_in_run_host_function(void) {
  if (host_function) host_function(host_data);
  host_function = NULL;
}

int cuCtxSynchronize(void) {
  stand_in_run_host_function();
  return 0;
}

bool stand_in_is_busy;
int cuStreamQuery(void) { return stand_in_is_busy ? NOT_READY : 0; }
int cuEventQuery(void) { return stand_in_is_busy ? NOT_READY : 0; }
int cuEventCreate(handle *event) { return make(event); }

// ---- Captures. Any stream that waits for an event during one joins it.

int cuStreamBeginCapture_v2(handle stream) {
  make(&capturing_graph);
  graph_of_stream[stream - FIRST_STREAM] = capturing_graph;
  return 0;
}

int cuStreamWaitEvent(handle stream) {
  if (stream >= FIRST_STREAM) graph_of_stream[stream - FIRST_STREAM] = capturing_graph;
  return 0;
}

int cuStreamGetCaptureInfo_v2(handle stream, int *status, uint64_t *id, handle *graph) {
  *id = *graph = stream >= FIRST_STREAM ? graph_of_stream[stream - FIRST_STREAM] : 0;
  *status = *graph != 0;
  return 0;
}

int cuStreamEndCapture(handle stream, handle *graph) {
  (void)stream;
  *graph = capturing_graph;
  capturing_graph = 0;
  memset(graph_of_stream, 0, sizeof graph_of_stream);
  return 0;
}

int cuGraphInstantiateWithFlags(handle *executable) { return make(executable); }

// ---- Kernels, each of which has one pointer for a parameter

int cuKernelGetParamInfo(handle kernel, size_t index, size_t *offset, size_t *bytes) {
  (void)kernel;
  *offset = 0;
  *bytes = sizeof(void *);
  return index > 0;
}

// ---- The calls that only succeed

// clang-format off
#define EACH_CALL(CALL) \
  CALL(cuMemFree_v2) CALL(cuMemFreeHost) CALL(cuMemFreeAsync) CALL(cuMemcpy) CALL(cuMemcpyAsync) \
  CALL(cuMemcpyAsync_ptsz) CALL(cuMemcpyBatchAsync_v2) CALL(cuMemsetD8_v2) CALL(cuMemsetD8Async) \
  CALL(cuMemsetD2D8Async) CALL(cuLaunchKernel) CALL(cuLaunchKernelEx) CALL(cuEventRecord) \
  CALL(cuEventSynchronize) CALL(cuEventElapsedTime) CALL(cuEventDestroy_v2) CALL(cuIpcGetEventHandle) \
  CALL(cuStreamSynchronize) CALL(cuStreamWriteValue32_v2) CALL(cuStreamWaitValue32_v2) \
  CALL(cuStreamBatchMemOp_v2) CALL(cuGraphLaunch) CALL(cuGraphDestroy) CALL(cuGraphExecDestroy) \
  CALL(cuGraphExecMemcpyNodeSetParams) CALL(cuMemHostGetDevicePointer_v2)
// clang-format on
#define SUCCEEDS(name)                                                                                       \
  int name(void) { return 0; }
EACH_CALL(SUCCEEDS)

int cuGetProcAddress_v2(const char *name, void **function) {
  *function = strcmp(name, "cuLaunchKernel") ? (void *)cuLaunchKernelEx : (void *)cuLaunchKernel;
  return 0;
}
