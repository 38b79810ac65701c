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
static _Atomic bool is_taken;
static _Atomic pid_t owner; // 0 unless records are being made

static void give_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *bytes = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void add(struct timing timing, uint32_t device, uint32_t stream, const char *name) {
  timing.lane = timing_device_lane(device, stream);
  if (timing.start && timing.end >= timing.start) timings_add(timing, name); // else it had not finished
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t bytes) {
  (void)context, (void)stream, (void)size;
  for (void *record = NULL; bytes && !next_record(buffer, bytes, &record);) {
    const struct activity_kernel *kernel = record;
    const struct activity_transfer *transfer = record;
    bool is_fill = transfer->kind == ACTIVITY_FILL;
    if (kernel->kind == ACTIVITY_KERNEL)
      add((struct timing){TIMING_KERNEL, .start = kernel->start, .end = kernel->end}, kernel->device,
          kernel->stream, kernel->name ? kernel->name : "");
    else if (is_fill || transfer->kind == ACTIVITY_COPY || transfer->kind == ACTIVITY_PEER_COPY)
      add((struct timing){.kind = is_fill ? TIMING_FILL : TIMING_COPY,
                          .direction = is_fill ? 0 : transfer->direction,
                          .start = transfer->start,
                          .end = transfer->end,
                          .bytes = transfer->bytes},
          transfer->device, transfer->stream, NULL);
  }
  free(buffer);
}

// What CUPTI asks of the driver meanwhile is not the program's doing.
static __attribute__((noinline)) void flush(uint32_t flags) {
  int saved = errno;
  struct outer_call outer = self.outer;
  self.outer = (struct outer_call){RETURN_SLOT, *RETURN_SLOT, RUNTIME_CUDA};
  flush_all(flags);
  self.outer = outer;
  errno = saved;
}

// Not if the program exits from inside a runtime's call, which may hold a lock that CUPTI needs.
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

// CUPTI has one pair of callbacks, and the program comes first.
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
