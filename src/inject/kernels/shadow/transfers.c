#include "inject/kernels/shadow/transfers.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { SHORT_PATTERN_BYTES = 256, LONG_PATTERN_BYTES = 512 << 10 };

// A wait spins at first, as most are over within microseconds.
enum { SPIN_US = 2000, MOST_WAIT_US = 2000000, POLL_STEP_NS = 50000 };

static const uint8_t long_values[] = {FILL_UNUSABLE, FILL_UNWRITTEN, FILL_GUARD, FILL_FREED, FILL_WRITTEN};

// A copy from pinned memory never makes the host wait. The patterns do not change, so any stream may read
// them at any time.
struct pinned_area {
  uint8_t short_patterns[UINT8_MAX + 1][SHORT_PATTERN_BYTES];
  uint8_t long_patterns[COUNT_OF(long_values)][LONG_PATTERN_BYTES];
  uint8_t read[TRANSFER_READ_BYTES];
};

uint32_t transfers_map_pinned(void **memory, size_t bytes) {
  void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *memory = mapped;
  // After a fork, copy-on-write could give us other pages than the ones that the GPU uses.
  madvise(mapped, bytes, MADV_DONTFORK);
  return DRIVER(cuMemHostRegister_v2, WORD(mapped), bytes, ABI_REGISTER_FOR_DEVICE);
}

// The stream has the highest priority, so that our work does not queue behind the program's.
static uint32_t create_stream(struct transfers *transfers) {
  int least, greatest;
  uint32_t result = DRIVER(cuCtxGetStreamPriorityRange, WORD(&least), WORD(&greatest));
  if (result) return result;
  return DRIVER(cuStreamCreateWithPriority, WORD(&transfers->stream), ABI_STREAM_NON_BLOCKING,
                (uint64_t)greatest);
}

uint32_t transfers_set_up(struct transfers *transfers) {
  uint32_t result = create_stream(transfers);
  if (result) return result;
  void *memory = NULL;
  result = transfers_map_pinned(&memory, sizeof *transfers->pinned);
  transfers->pinned = memory;
  if (result) return result;
  for (int value = 0; value <= UINT8_MAX; value++)
    memset(transfers->pinned->short_patterns[value], value, SHORT_PATTERN_BYTES);
  for (size_t i = 0; i < COUNT_OF(long_values); i++)
    memset(transfers->pinned->long_patterns[i], long_values[i], LONG_PATTERN_BYTES);
  return 0;
}

void transfers_free(struct transfers *transfers) {
  if (transfers->pinned) munmap(transfers->pinned, sizeof *transfers->pinned);
  free(transfers->late_writes.items);
}

void transfers_allow_launches(struct transfers *transfers, bool are_allowed) {
  transfers->may_launch = are_allowed;
  transfers->last_read = (struct range){0};
}

// Kernels would go on with wrong tables, and drop accesses that are right. But once a kernel has trapped or
// the context is ending, every call fails and no kernel runs.
static void stop_if_refused(const struct transfers *transfers, uint32_t result) {
  if (!result) return;
  uint32_t state = DRIVER(cuStreamQuery, transfers->stream);
  if (!state || state == CUDA_ERROR_NOT_READY)
    invariant_report("the driver refused to change the checker's tables");
}

// The driver has read a small piece of ordinary host memory by the time that it returns, without waiting.
static uint32_t send(const struct transfers *transfers, uint64_t address, const uint8_t *data, size_t bytes) {
  for (size_t done = 0; done < bytes; done += TRANSFER_BATCH_BYTES) {
    uint32_t result = DRIVER_WAITING(cuMemcpyHtoDAsync_v2, address + done, WORD(data + done),
                                     least_of(bytes - done, TRANSFER_BATCH_BYTES), transfers->stream);
    stop_if_refused(transfers, result);
    if (result) return result;
  }
  return 0;
}

static void send_batch(const struct transfers *transfers, struct transfer_batch *batch) {
  struct range range = batch->range;
  batch->range = (struct range){0};
  send(transfers, range.start, batch->bytes + range.start % TRANSFER_BATCH_BYTES, range_bytes(range));
}

static void send_batches(struct transfers *transfers) {
  for (size_t i = 0; i < TRANSFER_BATCH_COUNT; i++) send_batch(transfers, &transfers->batches[i]);
}

uint64_t transfers_stream(struct transfers *transfers) {
  send_batches(transfers);
  transfers->is_behind = true;
  transfers->last_read = (struct range){0};
  return transfers->stream;
}

uint32_t transfers_write(struct transfers *transfers, uint64_t address, const void *data, size_t bytes) {
  transfers_stream(transfers);
  return send(transfers, address, data, bytes);
}

uint32_t transfers_write_before_kernels(struct transfers *transfers, uint64_t address, const void *data,
                                        size_t bytes) {
  struct late_write late = {.address = address, .bytes = bytes};
  ASSERT_OR_RETURN(bytes <= sizeof late.data, CUDA_ERROR_INVALID_VALUE);
  uint32_t result = transfers_write(transfers, address, data, bytes);
  if (!result) result = transfers_wait(transfers);
  if (result != CUDA_ERROR_NOT_READY) return result;
  memcpy(late.data, data, bytes);
  *LIST_ADD(transfers->late_writes) = late;
  return 0;
}

void transfers_repeat_late_writes(struct transfers *transfers, uint64_t stream) {
  if (!transfers_are_held_up(transfers)) return;
  LIST_EACH (late, transfers->late_writes)
    DRIVER_WAITING(cuMemcpyHtoDAsync_v2, late->address, WORD(late->data), late->bytes, stream);
}

// At most one batch holds bytes of each piece, so batches can be sent in any order.
static struct transfer_batch *batch_for(struct transfers *transfers, uint64_t address) {
  for (size_t i = 0; i < TRANSFER_BATCH_COUNT; i++) {
    struct transfer_batch *batch = &transfers->batches[i];
    if (batch->range.start / TRANSFER_BATCH_BYTES == address / TRANSFER_BATCH_BYTES) return batch;
  }
  struct transfer_batch *oldest = &transfers->batches[transfers->oldest_batch];
  transfers->oldest_batch = (transfers->oldest_batch + 1) % TRANSFER_BATCH_COUNT;
  send_batch(transfers, oldest);
  return oldest;
}

// The range lies in one piece.
static void add_to_batch(struct transfers *transfers, struct range range, uint8_t value) {
  struct transfer_batch *batch = batch_for(transfers, range.start);
  if (range.start > batch->range.end || range.end < batch->range.start) {
    send_batch(transfers, batch);
    batch->range = range;
  }
  batch->range.start = least_of(batch->range.start, range.start);
  batch->range.end = greatest_of(batch->range.end, range.end);
  memset(batch->bytes + range.start % TRANSFER_BATCH_BYTES, value, range_bytes(range));
}

void transfers_fill(struct transfers *transfers, struct range range, uint8_t value) {
  if (range_is_empty(range)) return;
  if (range_bytes(range) > TRANSFER_BATCH_BYTES) {
    uint64_t stream = transfers_stream(transfers);
    uint32_t result;
    if (transfers->may_launch)
      result = DRIVER_WAITING(cuMemsetD8Async, range.start, value, range_bytes(range), stream);
    else
      result = transfers_fill_in(transfers, stream, range, value);
    stop_if_refused(transfers, result);
    return;
  }

  transfers->is_behind = true;
  if (value != FILL_UNUSABLE && !range_is_empty(range_overlap(range, transfers->last_read)))
    transfers->last_read = (struct range){0};
  uint64_t boundary = least_of(round_up(range.start + 1, TRANSFER_BATCH_BYTES), range.end);
  add_to_batch(transfers, (struct range){range.start, boundary}, value);
  if (boundary < range.end) add_to_batch(transfers, (struct range){boundary, range.end}, value);
}

static const uint8_t *pattern_for(const struct pinned_area *pinned, uint8_t value, uint64_t bytes) {
  if (bytes <= SHORT_PATTERN_BYTES) return pinned->short_patterns[value];
  for (size_t i = 0; i < COUNT_OF(long_values); i++)
    if (long_values[i] == value) return pinned->long_patterns[i];
  return NULL;
}

uint32_t transfers_fill_in(const struct transfers *transfers, uint64_t stream, struct range range,
                           uint8_t value) {
  const uint8_t *pattern = pattern_for(transfers->pinned, value, range_bytes(range));
  ASSERT_OR_RETURN(pattern, CUDA_ERROR_INVALID_VALUE);
  for (uint64_t address = range.start; address < range.end; address += LONG_PATTERN_BYTES) {
    uint64_t bytes = least_of(range.end - address, LONG_PATTERN_BYTES);
    uint32_t result = DRIVER_WAITING(cuMemcpyHtoDAsync_v2, address, WORD(pattern), bytes, stream);
    if (result) return result;
  }
  return 0;
}

const uint8_t *transfers_read(struct transfers *transfers, struct range range) {
  ASSERT_OR_RETURN(range_bytes(range) <= TRANSFER_READ_BYTES, NULL);
  if (transfers_are_held_up(transfers)) return NULL;
  uint8_t *bytes = transfers->pinned->read;
  uint64_t stream = transfers_stream(transfers);
  if (DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(bytes), range.start, range_bytes(range), stream)) return NULL;
  return transfers_wait(transfers) ? NULL : bytes;
}

// What was read stays true only while no kernel of the program's runs.
const uint8_t *transfers_read_ahead(struct transfers *transfers, struct range range) {
  if (!transfers->may_launch) return transfers_read(transfers, range);
  uint64_t start = round_down(range.start, TRANSFER_READ_BYTES);
  if (range_is_empty(transfers->last_read) || transfers->last_read.start != start) {
    struct range piece = {start, start + TRANSFER_READ_BYTES};
    if (!transfers_read(transfers, piece)) return NULL;
    transfers->last_read = piece;
  }
  return transfers->pinned->read + (range.start - start);
}

static uint64_t microseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint32_t transfers_poll(enum driver_function query, uint64_t handle, uint64_t limit_us) {
  const uint64_t arguments[DRIVER_MOST_ARGUMENTS] = {handle};
  uint64_t start = microseconds_now();
  for (;;) {
    uint64_t waited_us = microseconds_now() - start;
    uint32_t result = driver_call(query, arguments);
    if (result != CUDA_ERROR_NOT_READY || waited_us >= limit_us) return result;
    if (waited_us > SPIN_US) nanosleep(&(struct timespec){.tv_nsec = POLL_STEP_NS}, NULL);
  }
}

uint32_t transfers_wait(struct transfers *transfers) {
  uint64_t stream = transfers_stream(transfers);
  transfers->is_behind = false;
  uint32_t result;
  if (transfers->may_launch)
    result = DRIVER_WAITING(cuStreamSynchronize, stream);
  else
    result = transfers_poll(DRIVER_cuStreamQuery, stream, transfers->is_held_up ? 0 : MOST_WAIT_US);
  transfers->is_held_up = result == CUDA_ERROR_NOT_READY;
  if (transfers->is_held_up)
    transfers->was_late = true;
  else
    transfers->late_writes.count = 0;
  return result;
}

bool transfers_are_held_up(struct transfers *transfers) {
  if (transfers->is_held_up) transfers_wait(transfers);
  return transfers->is_held_up;
}
