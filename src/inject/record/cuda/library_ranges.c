#include "inject/record/cuda/library_ranges.h"

#include "inject/record/core/order.h"

enum { MOST_HELD_RANGES = 1024 }; // an NCCL group's further ranges go unchecked

struct held_range {
  struct call call; // only its api, real function and stack
  bool begins_call;
  uint32_t stream;
  struct access_description access;
};

// Only bytes that the call is sure to access can make a race. A triangle's columns differ in length, and an
// array of pointers lies in device memory.
static bool is_exact(const struct access *access) {
  if (access->effects & (EFFECT_IS_OPTIONAL | EFFECT_IS_SCRATCH)) return false;
  if (access->slope || access->is_pointer_array || access->batch_stride < 0) return false;
  if (access->factor.address && !(access->effects & EFFECT_WRITES)) return false;
  return access->start && access->column_bytes && access->columns && access->batches;
}

static struct access_description describe(const struct access *access) {
  uint64_t mode = 0;
  if (access->effects & (EFFECT_READS | EFFECT_USES)) mode |= ACCESS_READS;
  if (access->effects & EFFECT_WRITES) mode |= ACCESS_WRITES;
  struct access_description range = {.mode = mode,
                                     .start = access->start,
                                     .row_bytes = access->column_bytes,
                                     .rows = access->pitch ? access->columns : 1,
                                     .row_pitch = access->pitch,
                                     .layers = access->batch_stride ? access->batches : 1,
                                     .layer_pitch = (uint64_t)access->batch_stride};
  if (range.row_pitch == range.row_bytes) {
    range.row_bytes *= range.rows;
    range.rows = 1;
    range.row_pitch = 0;
  }
  return range;
}

static struct held_range *held_ranges(void) {
  struct workspace *workspace = thread_workspace();
  if (!workspace) return NULL;
  if (!workspace->held_ranges)
    workspace->held_ranges = thread_map_pages(MOST_HELD_RANGES * sizeof(struct held_range));
  return workspace->held_ranges;
}

void library_ranges_hold(struct call *call, const struct library_work *work) {
  if (CALL_OPERAND(call, work) == WORK_OF_LOAN) return;
  struct held_range *held = held_ranges();
  const struct stream *stream = streams_find(call, work->stream);
  if (!held || !stream) return;
  call_take_stack(call);
  if (!call->stack) return;
  bool begins_call = true;
  for (size_t i = 0; i < work->count && self.held_range_count < MOST_HELD_RANGES; i++) {
    if (!is_exact(&work->accesses[i])) continue;
    held[self.held_range_count++] =
        (struct held_range){.call = {.api = call->api, .real = call->real, .stack = call->stack},
                            .begins_call = begins_call,
                            .stream = stream->number,
                            .access = describe(&work->accesses[i])};
    begins_call = false;
  }
  self.launch_stream = 0; // so that the library's launch is not merely counted
}

void library_ranges_record(const struct stream *stream) {
  struct held_range *held = held_ranges();
  uint32_t kept = 0;
  uint64_t operation = 0;
  for (uint32_t i = 0; held && i < self.held_range_count; i++) {
    struct held_range *range = &held[i];
    if (range->stream != stream->number) {
      held[kept++] = *range;
      continue;
    }
    if (range->begins_call) {
      // A collective also waits for its other ranks, whose streams may be this process's.
      if (range->call.api->runtime == RUNTIME_NCCL && streams_have_several_contexts())
        order_stream_wait(&range->call, range->stream, SYNC_UNKNOWN, 0);
      operation = order_enqueue(&range->call, range->stream, OPERATION_LIBRARY_CALL, ENQUEUE_HAS_NO_EVENTS);
    }
    range->access.operation = operation;
    order_add_access(&range->access);
  }
  self.held_range_count = kept;
}
