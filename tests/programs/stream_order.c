// Each way in which the CUDA driver orders work, over stand_in/stream_driver.c. The comments are read as
// those of scenarios/ are.
#include "../scenarios/case.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

// Every argument is passed as a word, so the calls need no prototypes of their own.
typedef uint64_t word;
#define DRIVER(name, ...)                                                                                    \
  ({                                                                                                         \
    extern int name(word, word, word, word, word, word, word, word);                                         \
    const word words[8] = {__VA_ARGS__};                                                                     \
    name(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);                    \
  })
#define COPY(to, from, stream) DRIVER(cuMemcpyAsync, to, from, BYTES, stream)
#define FILL(to, stream) DRIVER(cuMemsetD8Async, to, 1, BYTES, stream)
#define AT(variable) ((word) & (variable))

extern bool stand_in_is_busy;
void stand_in_run_host_function(void);

enum { BYTES = 4096, BLOCKING = 0, NON_BLOCKING = 1, LEGACY = 0 };
static word a, b, pinned, flag, one, two, event;
static char pageable[BYTES];

// These come from cuGetProcAddress, as the CUDA runtime's do, and so take the recorder's shortcuts.
static int (*launch_kernel)(word, word, word, word, word, word, word, word, word, word, word);
static int (*launch_extended)(const word *, word, word);
static void launch(word stream) { launch_kernel(0, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0); }

static void launch_with(word kernel, word stream, word pointer) {
  launch_kernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (word)(word *[]){&pointer}, 0);
}

static void begin(word flags) {
  DRIVER(cuGetProcAddress_v2, (word) "cuLaunchKernel", AT(launch_kernel));
  DRIVER(cuGetProcAddress_v2, (word) "cuLaunchKernelEx", AT(launch_extended));
  DRIVER(cuMemAlloc_v2, AT(a), BYTES);
  DRIVER(cuMemAlloc_v2, AT(b), BYTES);
  DRIVER(cuMemAllocHost_v2, AT(pinned), BYTES);
  DRIVER(cuMemAllocHost_v2, AT(flag), sizeof(int));
  DRIVER(cuStreamCreate, AT(one), flags);
  DRIVER(cuStreamCreate, AT(two), flags);
  DRIVER(cuEventCreate, AT(event));
}

static void settle(void) { DRIVER(cuCtxSynchronize, 0); }

static void end(void) {
  settle();
  DRIVER(cuMemFree_v2, a);
  DRIVER(cuMemFree_v2, b);
  DRIVER(cuMemFreeHost, pinned);
  DRIVER(cuMemFreeHost, flag);
  DRIVER(cuStreamDestroy_v2, one);
  DRIVER(cuStreamDestroy_v2, two);
  DRIVER(cuEventDestroy_v2, event);
}

// ---- Between streams

static void do_nothing(void *unused) { (void)unused; }

enum way {
  BY_EVENT,
  BY_EVENT_OF_LAUNCH,
  BY_STREAM_WAIT,
  BY_STREAM_QUERY,
  BY_EVENT_WAIT,
  BY_EVENT_QUERY,
  BY_ELAPSED_TIME,
  BY_FREE,
  BY_HOST_FUNCTION,
  BY_KERNEL_FLAG,
  BY_COPIED_FLAG,
  BY_VALUE,
  BY_VALUES,
  BY_OTHER_PROCESS,
  WAY_COUNT
};

// Orders stream two after stream one.
static void order(enum way way) {
  enum { COMPLETION_EVENT = 12, WAIT_VALUE = 1, WRITE_VALUE = 2 };
  word other = 0;
  if (way != BY_EVENT_OF_LAUNCH) DRIVER(cuEventRecord, event, one);
  switch (way) {
  case BY_EVENT: DRIVER(cuStreamWaitEvent, two, event); break;
  case BY_EVENT_OF_LAUNCH:
    launch_extended((word[7]){[4] = one}, 0, 0);
    launch_extended((word[7]){[4] = one, (word)(word[9]){COMPLETION_EVENT, event}, 1}, 0, 0);
    DRIVER(cuStreamWaitEvent, two, event);
    break;
  case BY_STREAM_WAIT: DRIVER(cuStreamSynchronize, one); break;
  case BY_STREAM_QUERY: DRIVER(cuStreamQuery, one); break;
  case BY_EVENT_WAIT: DRIVER(cuEventSynchronize, event); break;
  case BY_EVENT_QUERY: DRIVER(cuEventQuery, event); break;
  case BY_ELAPSED_TIME: DRIVER(cuEventElapsedTime, AT(other), event, event); break;
  case BY_FREE:
    DRIVER(cuMemAlloc_v2, AT(other), 1);
    DRIVER(cuMemFree_v2, other);
    break;
  case BY_HOST_FUNCTION:
    DRIVER(cuLaunchHostFunc, one, (word)do_nothing);
    stand_in_run_host_function();
    break;
  case BY_KERNEL_FLAG:
    launch_with(1, one, a);
    launch_with(2, one, flag);
    break;
  case BY_COPIED_FLAG: DRIVER(cuMemcpyAsync, flag, b, sizeof(int), one); break;
  case BY_VALUE:
    DRIVER(cuStreamWriteValue32_v2, one, b, 7);
    DRIVER(cuStreamWaitValue32_v2, two, b, 7);
    break;
  case BY_VALUES:
    DRIVER(cuStreamBatchMemOp_v2, one, 1, (word)(word[6]){WRITE_VALUE, b, 8});
    DRIVER(cuStreamBatchMemOp_v2, two, 1, (word)(word[6]){WAIT_VALUE, b, 8});
    break;
  default: DRIVER(cuIpcGetEventHandle, 0, event); DRIVER(cuEventRecord, event, one);
  }
}

CASE(each_way_to_order) {
  begin(NON_BLOCKING);
  for (enum way way = 0; way < WAY_COUNT; way++) {
    FILL(a, one);
    order(way);
    COPY(pinned, a, two);
    settle();
  }
  end();
}

CASE(calls_that_order_nothing) {
  begin(NON_BLOCKING);
  DRIVER(cuEventRecord, event, one);
  FILL(a, one); // relate(calls_that_order_nothing): conflicts
  DRIVER(cuStreamWaitEvent, two, event);
  DRIVER(cuEventRecord, event, one);
  stand_in_is_busy = true;
  DRIVER(cuStreamQuery, one);
  DRIVER(cuEventQuery, event);
  DRIVER(cuStreamSynchronize, LEGACY);
  DRIVER(cuMemFree_v2, 0);
  launch_with(1, one, a);
  DRIVER(cuLaunchHostFunc, one, (word)do_nothing);
  COPY(b, a, two); // expect(calls_that_order_nothing): stream-race bytes=4096
  end();
}

// Most of the launches are only counted, but the one that stands between the two streams must not be.
static void separate_by_launches(word middle) {
  begin(BLOCKING);
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < 5; i++) launch(middle);
    FILL(a, one);
    launch(middle);
    COPY(b, a, two); // expect(launch_in_a_blocking_stream): stream-race count=3
    DRIVER(cuStreamSynchronize, one);
    DRIVER(cuStreamSynchronize, two);
  }
  end();
}
CASE(launch_in_the_legacy_stream) { separate_by_launches(LEGACY); }
CASE(launch_in_a_blocking_stream) { separate_by_launches(2); }

CASE(handle_used_again) {
  begin(BLOCKING);
  FILL(a, one);
  COPY(b, a, LEGACY);
  settle();
  FILL(a, one);
  DRIVER(cuStreamDestroy_v2, one);
  DRIVER(cuStreamCreate, AT(one), NON_BLOCKING);
  COPY(b, a, one); // expect(handle_used_again): stream-race
  end();
}

static void *copy_in_own_stream(void *to) {
  word from = to == (void *)a ? b : a;
  DRIVER(cuMemcpyAsync_ptsz, (word)to, from, BYTES); // expect(each_thread_has_a_stream): stream-race
  return NULL;
}

CASE(each_thread_has_a_stream) {
  begin(BLOCKING);
  for (int i = 0; i < 2; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, copy_in_own_stream, (void *)(i ? pinned : a));
    pthread_join(thread, NULL);
  }
  end();
}

CASE(each_context_has_a_legacy_stream) {
  begin(BLOCKING);
  FILL(a, LEGACY);
  DRIVER(cuCtxSetCurrent, 0x2000);
  COPY(b, a, LEGACY); // expect(each_context_has_a_legacy_stream): stream-race
  end();
}

// ---- Which copies block, and which bytes they access

CASE(copies_that_block) {
  begin(NON_BLOCKING);
  DRIVER(cuMemcpy, a, pinned, BYTES);
  FILL(a, one);
  settle();
  DRIVER(cuMemcpy, pinned, a, BYTES);
  FILL(a, one);
  COPY((word)pageable, a, one);
  FILL(a, two);
  COPY(b, (word)pageable, one); // the driver has its own copy of the source at once
  COPY((word)pageable, a, two);
  end();
}

CASE(copies_that_do_not_block) {
  begin(NON_BLOCKING);
  DRIVER(cuMemsetD8_v2, a, 0, BYTES);
  COPY(b, a, one); // expect(copies_that_do_not_block): stream-race
  settle();
  DRIVER(cuMemcpy, a, b, BYTES);
  COPY(pinned, a, one); // expect(copies_that_do_not_block): stream-race
  settle();
  DRIVER(cuMemcpy, a, (word)pageable, BYTES);
  COPY(pinned, a, one); // expect(copies_that_do_not_block): stream-race
  end();
}

static void fill_columns(word second_column) {
  begin(NON_BLOCKING);
  DRIVER(cuMemsetD2D8Async, a, 64, 1, 32, 8, one);
  DRIVER(cuMemsetD2D8Async, a + second_column, 64, 2, 32, 8, two); // expect(columns_overlap): stream-race
  end();
}
CASE(columns_interleave) { fill_columns(32); }
CASE(columns_overlap) { fill_columns(31); }

#define COPY_TWO(to, from, bytes, ...)                                                                       \
  DRIVER(cuMemcpyBatchAsync_v2, AT(to), AT(from), AT(bytes), 2, __VA_ARGS__, two)

CASE(last_copy_of_a_batch) {
  begin(NON_BLOCKING);
  DRIVER(cuMemsetD8Async, a + 100, 1, 10, one);
  word to[] = {b, b + 100}, from[] = {a, a + 100}, bytes[] = {100, 100};
  COPY_TWO(to, from, bytes, 0, 0, 0); // expect(last_copy_of_a_batch): stream-race bytes=10
  end();
}

static void free_in_stream(bool waits) {
  begin(NON_BLOCKING);
  word scratch = 0;
  DRIVER(cuMemAllocAsync, AT(scratch), BYTES, one);
  COPY(a, scratch, one);
  if (waits) order(BY_EVENT);
  DRIVER(cuMemFreeAsync, scratch, two); // expect(freed_too_early): stream-race
  end();
}
CASE(freed_after_its_use) { free_in_stream(true); }
CASE(freed_too_early) { free_in_stream(false); }

// ---- Graphs

enum graph_fault { NO_FAULT, FORKS_EARLY, SOURCE_IS_FREED, SOURCE_IS_REPLACED };

static void run_graph(enum graph_fault fault) {
  begin(NON_BLOCKING);
  word graph = 0, executable = 0;
  char *source = calloc(1, BYTES);
  DRIVER(cuStreamBeginCapture_v2, one);
  if (fault == FORKS_EARLY) order(BY_EVENT);
  COPY(a, (word)source, one); // expect(graph_copies_freed_memory): use-after-free
  if (fault != FORKS_EARLY) order(BY_EVENT);
  COPY(b, a, two); // expect(graph_forks_too_early): stream-race
  DRIVER(cuEventRecord, event, two);
  DRIVER(cuStreamWaitEvent, one, event);
  DRIVER(cuStreamEndCapture, one, AT(graph));
  DRIVER(cuGraphInstantiateWithFlags, AT(executable), graph);
  FILL(a, two); // the captured work has not run
  settle();
  if (fault == SOURCE_IS_REPLACED) DRIVER(cuGraphExecMemcpyNodeSetParams, executable);
  if (fault >= SOURCE_IS_FREED) free(source);
  DRIVER(cuGraphLaunch, executable, one);
  settle();
  if (fault < SOURCE_IS_FREED) free(source);
  DRIVER(cuGraphExecDestroy, executable);
  DRIVER(cuGraphDestroy, graph);
  end();
}
CASE(graph_forks_and_joins) { run_graph(NO_FAULT); }
CASE(graph_forks_too_early) { run_graph(FORKS_EARLY); }
CASE(graph_copies_freed_memory) { run_graph(SOURCE_IS_FREED); }
CASE(graph_is_given_another_source) { run_graph(SOURCE_IS_REPLACED); }

// ---- The host

static void refill(void *value) { memset((void *)pinned, (int)(word)value, BYTES); }

CASE(source_rewritten) {
  begin(NON_BLOCKING);
  for (word step = 1; step <= 3; step++) {
    refill((void *)step);
    COPY(a, pinned, one); // expect(source_rewritten): stream-race count=2
    launch(one);
  }
  settle();
  COPY(a, pinned, one); // expect(source_rewritten): stream-race count=1
  refill(NULL);
  settle();
  COPY(a, pinned, one); // expect(source_rewritten): stream-race severity=warning message~kernel
  launch(one);
  refill((void *)1);
  end();
}

CASE(source_rightly_rewritten) {
  begin(NON_BLOCKING);
  for (enum way way = BY_STREAM_WAIT; way <= BY_COPIED_FLAG; way++) {
    COPY(a, pinned, one);
    order(way);
    refill((void *)(word)way);
    COPY(a, pinned, one);
    settle();
  }
  DRIVER(cuLaunchHostFunc, one, (word)refill, 20);
  COPY(a, pinned, one);
  settle();
  // These stand for a download, which the driver makes after the upload.
  COPY(a, pinned, one);
  COPY(pinned, b, one);
  refill((void *)21);
  end();
}

// Only the second copy of the batch has its source read during the call.
static void refill_after_batch(word refilled_copy) {
  enum { IN_STREAM_ORDER = 1, DURING_CALL = 2, HALF = BYTES / 2 };
  begin(NON_BLOCKING);
  word to[] = {a, b}, from[] = {pinned, pinned + HALF}, bytes[] = {HALF, HALF};
  word sets[] = {IN_STREAM_ORDER, 0, 0, DURING_CALL, 0, 0}, firsts[] = {0, 1};
  COPY_TWO(to, from, bytes, AT(sets), AT(firsts), 2); // expect(batch_source_rewritten): stream-race
  memset((void *)from[refilled_copy], 1, HALF);
  end();
}
CASE(batch_source_rewritten) { refill_after_batch(0); }
CASE(batch_source_is_free_at_once) { refill_after_batch(1); }

// Each refill stands for the kernel's, which may come at any time after its launch.
CASE(source_filled_by_a_kernel_each_step) {
  begin(BLOCKING);
  for (word step = 1; step <= 3; step++) {
    launch_with(2, LEGACY, pinned);
    COPY(a, pinned, LEGACY);
    refill((void *)step);
  }
  end();
}

CASE(source_written_by_a_kernel) {
  begin(NON_BLOCKING);
  word mapped = 0;
  DRIVER(cuMemHostGetDevicePointer_v2, AT(mapped), pinned);
  COPY(a, pinned, one);
  launch(one);
  refill((void *)1);
  end();
}

// ---- MPI, whose calls are made in a process of one rank

#ifdef WITH_MPI
#include <mpi.h>

static void give_to_mpi(bool waits) {
  begin(BLOCKING);
  MPI_Init(NULL, NULL);
  COPY(pinned, a, LEGACY); // expect(mpi_reads_too_early): stream-race bytes=32
  if (waits) settle();
  MPI_Send((void *)pinned, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF);
  MPI_Sendrecv((void *)pinned, 4, MPI_DOUBLE, 0, 0, pageable, 4, MPI_DOUBLE, 0, 0, MPI_COMM_SELF,
               MPI_STATUS_IGNORE);
  settle();
  FILL(b, one); // expect(mpi_reads_too_early): stream-race bytes=12
  if (waits) settle();
  MPI_Allreduce(MPI_IN_PLACE, (void *)b, 3, MPI_INT, MPI_SUM, MPI_COMM_SELF);
  MPI_Finalize();
  end();
}
CASE(mpi_reads_after_a_wait) { give_to_mpi(true); }
CASE(mpi_reads_too_early) { give_to_mpi(false); }
#endif
