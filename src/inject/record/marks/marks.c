#include "inject/record/marks/marks.h"

#include "base/invariant.h"
#include "inject/record/core/handlers.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/marks/tensor_requests.h"
#include "inject/record/marks/torch_allocator.h"

enum { TORCH_DEVICE_CUDA = 1 };
enum { CUPY_STEP_BYTES = 512 }; // CuPy rounds every block up to a multiple of this

// Returns false if the mark could not be recorded.
static bool record(const uint64_t *slot, enum record_type type, struct event event) {
  if (!process_control()) return false;
  struct call call = call_without_arguments(&api_table[API_gputally_mark], (void *)record, slot);
  return call_record(&call, type, &event).event;
}

void mark_step(const uint64_t *slot) { record(slot, EVENT_STEP, (struct event){0}); }

void mark_keep(const uint64_t *slot, uint64_t address) {
  record(slot, EVENT_KEEP, (struct event){.keep.handle = address});
}

// A scope's name is numbered by its hash, or 0 if it is empty. The top bit keeps that clear of the numbers of
// variables' names.
static uint64_t number_of_name(const char *name) {
  const uint64_t fnv_prime = 0x100000001B3u;
  const uint64_t top_bit = UINT64_C(1) << 63;
  uint64_t number = 0;
  for (; name && *name; name++) number = (number ^ (unsigned char)*name) * fnv_prime | top_bit;
  return number;
}

void mark_scope_begin(const uint64_t *slot, uint64_t token, const char *name) {
  uint64_t number = number_of_name(name);
  if (number && process_control() && spool_enter()) {
    spool_add_description(DESCRIPTION(&(struct name_description){number, name}));
    spool_leave();
  }
  record(slot, EVENT_SCOPE_BEGIN, (struct event){.scope_begin = {.token = token, .name = number}});
}

bool mark_scope_end(const uint64_t *slot, uint64_t token, enum scope_end how, uint32_t question) {
  return record(slot, EVENT_SCOPE_END,
                (struct event){.scope_end = {.token = token, .how = how, .question = question}});
}

// `type` is EVENT_ACQUIRE, EVENT_RELEASE or EVENT_TAKE_BACK.
static void record_pool_event(struct call *call, enum record_type type, uint64_t address, uint64_t bytes) {
  struct event event = {0};
  switch (type) {
  case EVENT_ACQUIRE: event.acquire = (struct acquire_event){.handle = address, .bytes = bytes}; break;
  case EVENT_RELEASE: event.release = (struct release_event){.handle = address}; break;
  default:
    ASSERT_OR_RETURN(type == EVENT_TAKE_BACK);
    event.take_back = (struct take_back_event){.start = address, .bytes = bytes};
  }
  call_record(call, type, &event);
}

static bool checks_kernels(void) { return process_control() && (process_control()->options & RUN_KERNELS); }

// A pool that the user has only named may give out more than was asked for, so kernels are not held to it.
void mark_block(const uint64_t *slot, int row, enum record_type type, uint64_t address, uint64_t bytes) {
  if (!address || !process_control()) return;
  struct call call = call_without_arguments(&api_table[row], (void *)record, slot);
  uint64_t recorded_bytes = bytes;
  if (row == API_gputally_cupy_block && type == EVENT_ACQUIRE) {
    uint64_t block_bytes = (bytes + CUPY_STEP_BYTES - 1) / CUPY_STEP_BYTES * CUPY_STEP_BYTES;
    recorded_bytes = tensor_requests_without_gap(block_bytes);
    if (tensor_requests_is_open())
      bytes = block_bytes; // the checker has the exact size from the request
    else if (checks_kernels())
      tensor_requests_report_unseen(POOL_OF_CUPY);
  }
  record_pool_event(&call, type, address, recorded_bytes);
  if (row != API_gputally_named_block) checker_note_pool(&call, type == EVENT_ACQUIRE, address, bytes);
}

// PyTorch's allocator tells its profiler of each block, with a negative size when it takes one back.
uint64_t on_torch_block(struct call *call) {
  uint64_t address = CALL_OPERAND(call, handle);
  int64_t bytes = (int64_t)CALL_OPERAND(call, bytes);
  bool is_on_gpu = (uint8_t)CALL_OPERAND(call, device) == TORCH_DEVICE_CUDA; // the low byte of a c10::Device
  if (!is_on_gpu || !address) return call_real(call);
  if (bytes > 0) {
    record_pool_event(call, EVENT_ACQUIRE, address, tensor_requests_without_gap((uint64_t)bytes));
    checker_note_pool(call, true, address, (uint64_t)bytes);
    tensor_requests_end();
    if (checks_kernels()) torch_allocator_notice_block();
  } else if (bytes < 0) {
    record_pool_event(call, EVENT_TAKE_BACK, address, 0);
    checker_note_pool(call, false, address, 0);
  }
  return call_real(call);
}

// The allocator is about to throw.
uint64_t on_torch_out_of_memory(struct call *call) {
  tensor_requests_end();
  return call_real(call);
}
