#include "inject/record/profile/device_times.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/profile/activity_abi.h"
#include "inject/record/profile/timings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A buffer is handed back only when it is full, so a process that is killed loses up to this much.
enum { BUFFER_BYTES = 1 << 18 };

static int (*next_record)(uint8_t *buffer, size_t bytes, void **record);
static int (*flush_all)(uint32_t flags);
static int (*disable)(int kind);
static const int kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_FILL, ACTIVITY_PEER_COPY};
static _Atomic bool is_taken; // by a profiler of the program's own
static _Atomic pid_t
    owner; // the process for which CUPTI makes records, as a forked child inherits this; or 0

// CUPTI calls this when it needs a buffer for records.
static void give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *bytes = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void add(struct timing timing, uint32_t device, uint32_t stream, const char *name) {
  timing.lane = timing_device_lane(device, stream);
  if (timing.start && timing.end >= timing.start) timings_add(timing, name); // otherwise it had not finished
}

static void add_kernel(const struct activity_kernel *kernel) {
  struct timing timing = {.kind = TIMING_KERNEL, .start = kernel->start, .end = kernel->end};
  add(timing, kernel->device, kernel->stream, kernel->name ? kernel->name : "");
}

static void add_transfer(const struct activity_transfer *transfer) {
  struct timing timing = {
      .kind = TIMING_FILL, .start = transfer->start, .end = transfer->end, .bytes = transfer->bytes};
  if (transfer->kind != ACTIVITY_FILL) {
    timing.kind = TIMING_COPY;
    timing.direction = transfer->direction;
  }
  add(timing, transfer->device, transfer->stream, NULL);
}

// CUPTI calls this to hand a buffer back, with `bytes` of records in it.
static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t bytes) {
  (void)context;
  (void)stream;
  (void)size;
  void *record = NULL;
  while (bytes && !next_record(buffer, bytes, &record)) {
    uint32_t kind = *(const uint32_t *)record; // every record begins with it
    if (kind == ACTIVITY_KERNEL) add_kernel(record);
    if (kind == ACTIVITY_FILL || kind == ACTIVITY_COPY || kind == ACTIVITY_PEER_COPY) add_transfer(record);
  }
  free(buffer);
}

// Has CUPTI hand its buffers back. This poses as a call of the driver, so that what CUPTI asks of the driver
// meanwhile is not recorded as the program's doing.
static __attribute__((noinline)) void flush(uint32_t flags) {
  int saved = errno;
  struct outer_call outer = self.outer;
  self.outer = (struct outer_call){RETURN_SLOT, *RETURN_SLOT, RUNTIME_CUDA};
  flush_all(flags);
  self.outer = outer;
  errno = saved;
}

// Fetches the last records, unless the program exits from inside a driver call, which may hold a lock that
// CUPTI needs.
static void at_exit(void) {
  bool is_ours = owner == getpid();
  owner = 0;
  if (is_ours && !(call_in_progress(RETURN_SLOT) && self.outer.runtime == RUNTIME_CUDA))
    flush(ACTIVITY_FLUSH_FORCED);
}

void device_times_before(const struct call *call) {
  if (!owner || !api_has(call->api, CALL_MAY_END_CONTEXT)) return;
  if (owner == getpid()) flush(0);
}

// The program is starting a profiler of its own. CUPTI has only one pair of callbacks, so we give them up.
uint64_t on_other_profiler(struct call *call) {
  is_taken = true;
  if (atomic_exchange(&owner, 0) == getpid()) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) disable(kinds[i]);
    flush(ACTIVITY_FLUSH_FORCED);
    process_note_gap(GAP_NO_DEVICE_TIMES, "the program's own profiler took CUPTI over", 0);
  }
  return call_real(call);
}

const char *device_times_start(void *cupti) {
  if (is_taken) return "the program's own profiler is using CUPTI";
  int (*register_callbacks)(void *, void *) = binding_symbol(cupti, "cuptiActivityRegisterCallbacks");
  int (*enable)(int) = binding_symbol(cupti, "cuptiActivityEnable");
  next_record = binding_symbol(cupti, "cuptiActivityGetNextRecord");
  flush_all = binding_symbol(cupti, "cuptiActivityFlushAll");
  disable = binding_symbol(cupti, "cuptiActivityDisable");
  if (!register_callbacks || !enable || !disable || !next_record || !flush_all)
    return "this libcupti has no activity records";
  if (register_callbacks(give_buffer, take_buffer) || enable(kinds[0]))
    return "CUPTI refused; it may be too old for this GPU, or too new for its driver";
  for (size_t i = 1; i < sizeof kinds / sizeof *kinds; i++) enable(kinds[i]);
  owner = getpid();
  atexit(at_exit);
  return NULL;
}
