// cuFile's resources, used well and badly. test_cufile.py runs each case over a stand-in and over the real library,
// in a folder with a file called "data".
#include "case.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 1 << 20, HALF = BYTES / 2 };

struct description { int type, padding, descriptor, rest[3]; };
struct request { int mode; char *buffer; long file_offset, buffer_offset; size_t bytes; void *file; int writes; void *cookie; };

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *), cuCtxSynchronize(void);
int cuMemAlloc_v2(char **, size_t), cuMemFree_v2(char *);
int cuFileDriverOpen(void), cuFileDriverClose_v2(void), cuFileHandleRegister(void **, struct description *);
int cuFileBufRegister(void *, size_t, int), cuFileBufDeregister(void *);
int cuFileBatchIOSetUp(void **, unsigned), cuFileBatchIOSubmit(void *, unsigned, struct request *, unsigned);
int cuFileBatchIOGetStatus(void *, unsigned, unsigned *, void *, struct timespec *);
int cuFileStreamRegister(void *, unsigned), cuFileStreamDeregister(void *);
int cuFileReadAsync(void *, void *, size_t *, long *, long *, long *, void *);
void cuFileHandleDeregister(void *), cuFileBatchIODestroy(void *);
long cuFileRead(void *, void *, size_t, long, long), cuFileWrite(void *, void *, size_t, long, long);

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), _exit(9)))

static char *block;
static void *file, *batch;
static struct description data = {.type = 1};

static void start(void) {
  void *context;
  MUST(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
  MUST(!cuMemAlloc_v2(&block, BYTES) && (data.descriptor = open("data", O_RDWR)) >= 0);
}
static void end(void) { MUST(!cuMemFree_v2(block)); }

// Half of the block is registered.
static void start_io(void) {
  start();
  MUST(!cuFileHandleRegister(&file, &data) && !cuFileBufRegister(block, HALF, 0));
}
static void end_io(void) {
  cuFileHandleDeregister(file);
  MUST(!cuFileBufDeregister(block) && !close(data.descriptor));
  end();
}

static void wait_for_batch(void) {
  unsigned count = 1;
  uint64_t events[4];
  cuFileBatchIOGetStatus(batch, 1, &count, events, &(struct timespec){5, 0});
}

CASE(buffer_released) {
  start();
  MUST(!cuFileBufRegister(block, BYTES, 0)); // expect(buffer_released): setup severity=note message~compatibility
  MUST(!cuFileBufDeregister(block));
  MUST(!cuFileBufRegister(block, HALF, 0) && !cuFileBufRegister(block + HALF, HALF, 0));
  MUST(!cuFileBufDeregister(block) && !cuFileBufDeregister(block + HALF));
  end();
}
CASE(buffer_leaked) {
  static char lasting[4096];
  start();
  cuFileBufRegister(lasting, sizeof lasting, 0); // expect(buffer_leaked): leak resource=cufile-buffer bytes=4096
  end();
}
CASE(freed_while_registered) {
  start();
  cuFileBufRegister(block + HALF, HALF, 0); // expect(freed_while_registered): stale-mapping bytes=524288
  cuMemFree_v2(block); // relate(freed_while_registered): freed
}
CASE(deregistered_late) {
  start();
  cuFileBufRegister(block, BYTES, 0); // expect(deregistered_late): stale-mapping resource=cufile-buffer
  cuMemFree_v2(block);
  cuFileBufDeregister(block); // relate(deregistered_late): deregistered-late
}
CASE(neighbour_freed) {
  char *other;
  start();
  MUST(!cuMemAlloc_v2(&other, BYTES) && !cuFileBufRegister(block, BYTES, 0));
  MUST(!cuMemFree_v2(other) && !cuFileBufDeregister(block));
  end();
}
CASE(host_memory_freed) {
  start();
  char *host = calloc(4096, 1);
  cuFileBufRegister(host, 4096, 0); // expect(host_memory_freed): stale-mapping
  free(host); // relate(host_memory_freed): freed
  end();
}
CASE(host_memory_that_touches_it_unmapped) {
  start();
  char *host = mmap(NULL, BYTES + HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MUST(!cuFileBufRegister(host + HALF, HALF, 0));
  MUST(!munmap(host, HALF) && !munmap(host + BYTES, HALF));
  MUST(!cuFileBufDeregister(host + HALF) && !munmap(host + HALF, HALF));
  end();
}
CASE(host_memory_deregistered) {
  start();
  char *host = calloc(4096, 1);
  MUST(!cuFileBufRegister(host, 4096, 0) && !cuFileBufDeregister(host));
  free(host);
  end();
}
CASE(buffer_twice) {
  start();
  cuFileBufRegister(block, BYTES, 0); // relate(buffer_twice): registered
  cuFileBufRegister(block, BYTES, 0); // expect(buffer_twice): api-error message~already
  cuFileBufDeregister(block);
  cuFileBufDeregister(block); // relate(buffer_twice): followed
  end();
}
CASE(never_registered) {
  start();
  MUST(!cuFileDriverOpen());
  cuFileBufDeregister(block); // expect(never_registered): bad-release message~never
  MUST(!cuFileDriverClose_v2());
  end();
}
CASE(registered_past_block) {
  start();
  cuFileBufRegister(block, 8ul * BYTES, 0); // expect(registered_past_block): out-of-bounds
  end();
}
CASE(no_buffer) {
  start();
  cuFileBufRegister(NULL, BYTES, 0); // expect(no_buffer): api-error message~CU_FILE_
  end();
}

CASE(left_open) {
  start();
  cuFileDriverOpen(); // expect(left_open): leak severity=warning resource=cufile-driver
  end();
}
CASE(opened_twice_closed_twice) {
  start();
  MUST(!cuFileDriverOpen() && !cuFileDriverOpen() && !cuFileBufRegister(block, BYTES, 0));
  MUST(!cuFileDriverClose_v2() && !cuFileBufDeregister(block) && !cuFileDriverClose_v2());
  end();
}
CASE(closed_with_a_buffer) {
  start();
  cuFileDriverOpen();
  cuFileBufRegister(block, BYTES, 0); // expect(closed_with_a_buffer): leak severity=warning
  cuFileDriverClose_v2(); // relate(closed_with_a_buffer): context-ended
  end();
}
CASE(deregistered_after_close) {
  start();
  cuFileDriverOpen();
  cuFileBufRegister(block, BYTES, 0);
  cuFileDriverClose_v2();
  cuFileBufDeregister(block); // expect(deregistered_after_close): bad-release
  end();
}
CASE(stream_leaked) {
  start();
  cuFileStreamRegister(NULL, 0); // expect(stream_leaked): leak resource=cufile-stream
  end();
}

CASE(file_leaked) {
  start();
  MUST(!cuFileHandleRegister(&file, &data)); // expect(file_leaked): leak severity=warning resource=cufile-handle
  end();
}
CASE(closed_while_registered) {
  start();
  MUST(!cuFileHandleRegister(&file, &data)); // expect(closed_while_registered): stale-mapping
  close(data.descriptor); // relate(closed_while_registered): closed
  cuFileRead(file, block, HALF, 0, 0); // relate(closed_while_registered): used-stale
  cuFileHandleDeregister(file);
  end();
}
CASE(stream_closed_while_registered) {
  start();
  FILE *stream = fdopen(data.descriptor, "r+");
  MUST(!cuFileHandleRegister(&file, &data)); // expect(stream_closed_while_registered): stale-mapping
  fclose(stream); // relate(stream_closed_while_registered): closed
  end();
}
CASE(closed_by_a_child) {
  start_io();
  if (!fork()) _exit(close(data.descriptor));
  wait(NULL);
  end_io();
}
CASE(descriptor_used_again) {
  start();
  for (int round = 0; round < 3; round++) {
    MUST(!cuFileHandleRegister(&file, &data));
    cuFileHandleDeregister(file);
    MUST(!close(data.descriptor) && (data.descriptor = open("data", O_RDWR)) >= 0);
  }
  end();
}
CASE(file_twice) {
  void *again;
  start_io();
  cuFileHandleRegister(&again, &data); // expect(file_twice): api-error message~already
  end_io();
}

CASE(io_in_range) {
  start_io();
  MUST(cuFileRead(file, block, HALF, 0, 0) == HALF && cuFileWrite(file, block, 4096, 0, HALF - 4096) == 4096);
  MUST(cuFileRead(file, block + HALF, HALF, 0, 0) == HALF); // which needs no registration
  end_io();
}
CASE(batch_in_range) {
  start_io();
  MUST(!cuFileBatchIOSetUp(&batch, 1) && !cuFileBatchIOSubmit(batch, 1, &(struct request){1, block, 0, 0, HALF, file}, 0));
  wait_for_batch();
  cuFileBatchIODestroy(batch);
  end_io();
}
CASE(io_on_a_stream) {
  long offset = 0, got = 0;
  size_t bytes = HALF;
  start_io();
  MUST(!cuFileStreamRegister(NULL, 0) && !cuFileReadAsync(file, block, &bytes, &offset, &offset, &got, NULL));
  MUST(!cuCtxSynchronize() && !cuFileStreamDeregister(NULL));
  end_io();
}
CASE(io_past_registration) {
  start_io();
  printf("%ld\n", cuFileRead(file, block, HALF, 0, 4096)); // expect(io_past_registration): out-of-bounds message~registered
  end_io();
}
CASE(io_past_block) {
  start_io();
  printf("%ld\n", cuFileWrite(file, block + HALF, HALF, 0, 4096)); // expect(io_past_block): out-of-bounds message~4,096
  end_io();
}
CASE(batch_past_registration) {
  start_io();
  MUST(!cuFileBatchIOSetUp(&batch, 1));
  struct request request = {1, block, 0, 4096, HALF, file};
  if (!cuFileBatchIOSubmit(batch, 1, &request, 0)) wait_for_batch(); // expect(batch_past_registration): out-of-bounds
  cuFileBatchIODestroy(batch);
  end_io();
}
CASE(batch_leaked) {
  start_io();
  cuFileBatchIOSetUp(&batch, 1); // expect(batch_leaked): leak severity=warning resource=cufile-batch
  end_io();
}
CASE(io_without_a_file) {
  start_io();
  cuFileRead(NULL, block, HALF, 0, 0); // expect(io_without_a_file): api-error message~Invalid
  end_io();
}
CASE(write_to_a_read_only_file) {
  start();
  MUST((data.descriptor = open("data", O_RDONLY)) >= 0 && !cuFileHandleRegister(&file, &data));
  printf("%ld\n", cuFileWrite(file, block, HALF, 0, 0)); // expect(write_to_a_read_only_file): api-error message~cuFileWrite
  cuFileHandleDeregister(file);
  end();
}
