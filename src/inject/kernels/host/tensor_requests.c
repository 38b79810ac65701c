// Makes the program's requests to a pool larger, so that each tensor is followed by a gap.
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/tensors.h"

// Both pools round a request up to a multiple of the step, which gives many tensors their gap at no cost.
enum { LEAST_GAP_BYTES = 256, BLOCK_STEP = 512 };

// PyTorch packs small and middling tensors into segments of a fixed size. A large one gets whole pages.
enum { MIB = 1 << 20, MOST_SMALL_BYTES = MIB, SMALL_SEGMENT_BYTES = 2 * MIB };
enum { LEAST_LARGE_BYTES = 10 * MIB, MIDDLING_SEGMENT_BYTES = 20 * MIB, PAGE_BYTES = 1 << PAGE_SHIFT };

_Atomic bool tensors_are_followed;
static _Thread_local struct tensor_request request;

// The device memory that a tensor takes, among others of its size.
static uint64_t footprint(enum tensor_pool pool, uint64_t bytes) {
  uint64_t block = round_up(bytes, BLOCK_STEP);
  if (pool == POOL_OF_CUPY) return block > MIB ? round_up(block, PAGE_BYTES) : block;
  if (block >= LEAST_LARGE_BYTES) return round_up(block, PAGE_BYTES);
  uint64_t segment = block <= MOST_SMALL_BYTES ? SMALL_SEGMENT_BYTES : MIDDLING_SEGMENT_BYTES;
  return segment / (segment / block);
}

// No pool asks the driver for an odd number of bytes, unless it is turned off. tensors_plan_allocation tells
// that case by the size.
static uint64_t with_gap(uint64_t bytes) { return (bytes + LEAST_GAP_BYTES - 1) | 1; }

// The first tensor may come before the first context, whose budget is then whole.
static bool has_room_for_gap(struct pool_request asked, uint64_t cost) {
  if (!contexts.count || (!cost && !asked.has_failed_once)) return !asked.has_failed_once;
  lock_take();
  struct context *context = contexts_find_current();
  bool has_room = !asked.has_failed_once && (!context || padding_has_room_for(context, cost));
  if (context && !has_room) allocations_report_loss(context, LOSS_OF_GAPS);
  lock_give();
  return has_room;
}

uint64_t tensors_begin_request(struct pool_request asked) {
  tensors_end_request();
  if (!asked.bytes || asked.bytes >= MOST_ALLOCATION_BYTES) return asked.bytes;
  uint64_t plain = footprint(asked.pool, asked.bytes);
  uint64_t cost = greatest_of(footprint(asked.pool, with_gap(asked.bytes)), plain) - plain;
  bool has_gap = has_room_for_gap(asked, cost);
  tensors_are_followed = true;
  request = (struct tensor_request){
      .pool = asked.pool,
      .bytes = asked.bytes,
      .padded_bytes = has_gap ? with_gap(asked.bytes) : asked.bytes,
      .gap_cost = has_gap ? cost : 0,
      .stream = asked.stream ? asked.stream : ABI_STREAM_LEGACY,
  };
  return request.padded_bytes;
}

void tensors_end_request(void) { request = (struct tensor_request){0}; }

struct tensor_request tensors_take_request(void) {
  struct tensor_request taken = request;
  tensors_end_request();
  return taken;
}

bool tensors_plan_allocation(struct allocation *wanted) {
  if (!request.bytes || wanted->kind != ALLOCATION_DEVICE) return true;
  if (request.pool == POOL_OF_PYTORCH && wanted->bytes == request.padded_bytes &&
      wanted->bytes % SMALL_SEGMENT_BYTES) {
    wanted->bytes = tensors_take_request().bytes; // the pool is off, so this is an allocation like any other
    return true;
  }
  wanted->pool = request.pool;
  wanted->is_use_judged = true;
  // PyTorch's segments are whole pages, so padding would cost one more each. Their last tensor has its gap.
  return request.pool != POOL_OF_PYTORCH || request.padded_bytes == request.bytes;
}

bool tensors_note_new_memory(struct allocation *allocation, struct range range) {
  if (!request.bytes) return false;
  if (allocation->kind != ALLOCATION_RESERVED && allocation->pool != request.pool) return false;
  // An expandable segment grows by several mappings at once.
  if (request.new_memory.end == range.start && allocation->start < range.start)
    request.new_memory.end = range.end;
  else
    request.new_memory = range;
  return true;
}
