#include "inject/record/marks/marks.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/checker.h"

enum { TORCH_DEVICE_CUDA = 1, CUPY_STEP_BYTES = 512 };

static bool record(const uint64_t *slot, int row, enum record_type type, struct event event) {
  struct call call = call_without_arguments(&api_table[row], (void *)record, slot);
  return process_control() && call_record(&call, type, &event).event;
}

void mark_step(const uint64_t *slot) { record(slot, API_gputally_mark, EVENT_STEP, (struct event){0}); }

void mark_keep(const uint64_t *slot, uint64_t address) {
  record(slot, API_gputally_mark, EVENT_KEEP, (struct event){.keep.handle = address});
}

void mark_scope_begin(const uint64_t *slot, uint64_t token, const char *name) {
  uint64_t number = 0; // of the name: its hash, kept clear of the numbers of variables' names
  for (const char *in = name; in && *in; in++)
    number = (number ^ (unsigned char)*in) * 0x100000001B3u | 1ull << 63;
  if (number && process_control() && spool_enter()) {
    spool_add_description(DESCRIPTION(&(struct name_description){number, name}));
    spool_leave();
  }
  record(slot, API_gputally_mark, EVENT_SCOPE_BEGIN,
         (struct event){.scope_begin = {.token = token, .name = number}});
}

bool mark_scope_end(const uint64_t *slot, uint64_t token, enum scope_end how, uint32_t question) {
  return record(slot, API_gputally_mark, EVENT_SCOPE_END,
                (struct event){.scope_end = {.token = token, .how = how, .question = question}});
}

// `type` is EVENT_ACQUIRE, EVENT_RELEASE or EVENT_TAKE_BACK.
static void record_pool_event(struct call *call, enum record_type type, uint64_t address, uint64_t bytes) {
  struct event event = {0};
  switch (type) {
  case EVENT_ACQUIRE: event.acquire = (struct acquire_event){.handle = address, .bytes = bytes}; break;
  case EVENT_RELEASE: event.release = (struct release_event){.handle = address}; break;
  default: event.take_back = (struct take_back_event){.start = address, .bytes = bytes};
  }
  call_record(call, type, &event);
}

// A pool that the user has only named may give out more than was asked for, so kernels are not held to it.
void mark_block(const uint64_t *slot, int row, enum record_type type, uint64_t address, uint64_t bytes) {
  if (!address || !process_control()) return;
  struct call call = call_without_arguments(&api_table[row], (void *)record, slot);
  uint64_t step = row == API_gputally_cupy_block ? CUPY_STEP_BYTES : 1;
  record_pool_event(&call, type, address, (bytes + step - 1) / step * step);
  if (row != API_gputally_named_block) checker_note_pool(&call, type == EVENT_ACQUIRE, address, bytes);
}

// PyTorch's allocator tells its profiler of each block, with a negative size when it takes one back.
uint64_t on_torch_block(struct call *call) {
  int64_t bytes = (int64_t)CALL_OPERAND(call, bytes);
  uint64_t address = CALL_OPERAND(call, handle);
  uint64_t acquired_bytes = bytes > 0 ? (uint64_t)bytes : 0;
  if ((uint8_t)CALL_OPERAND(call, device) == TORCH_DEVICE_CUDA && bytes && address) {
    record_pool_event(call, bytes > 0 ? EVENT_ACQUIRE : EVENT_TAKE_BACK, address, acquired_bytes);
    checker_note_pool(call, bytes > 0, address, acquired_bytes);
  }
  return call_real(call);
}
