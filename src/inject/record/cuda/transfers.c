// Copies and fills. Each is recorded as the span of bytes that it writes and the span that it reads.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/cuda/copy_order.h"
#include "inject/record/offload/queues.h"
#include "inject/record/offload/watcher.h"
#include "runtimes/cuda/cuda_copies.h"

static struct event transfer(struct copy_side to, struct copy_side from) {
  return (struct event){.transfer = {.destination = to.start,
                                     .bytes_written = copy_side_span(&to),
                                     .source = from.start,
                                     .bytes_read = copy_side_span(&from)}};
}

static uint64_t record_event(struct call *call, struct copy_side to, struct copy_side from,
                             struct event event) {
  struct copy_order order = copy_order_begin(call, to, from);
  uint64_t result = call_record_around(call, EVENT_TRANSFER, &event);
  copy_order_end(call, &order, result);
  return result;
}

static uint64_t record_transfer(struct call *call, struct copy_side to, struct copy_side from) {
  return record_event(call, to, from, transfer(to, from));
}

static struct copy_side plain_side(uint64_t start, uint64_t bytes) {
  return (struct copy_side){.start = start, .row_bytes = bytes, .rows = 1, .layers = 1};
}

// A side that the row leaves out has no address: it is an array, or host memory that is not checked.
static struct copy_side operand_side(const struct call *call, struct operand start, uint64_t bytes) {
  if (start.form == FORM_NONE) return (struct copy_side){0};
  return plain_side(call_operand_value(call, start), bytes);
}

// Whether the call's attributes take this copy's source out of the stream's order. In a batch, each set of
// attributes has the index of the first copy that it applies to.
static bool is_read_at_once(const struct call *call, uint64_t index) {
  const struct abi_copy_attributes *attributes = CALL_POINTER(call, attributes);
  const uint64_t *firsts = CALL_POINTER(call, attribute_indexes);
  if (!attributes || (firsts && !CALL_OPERAND(call, attribute_count))) return false;
  uint64_t set = 0;
  while (firsts && set + 1 < CALL_OPERAND(call, attribute_count) && firsts[set + 1] <= index) set++;
  return attributes[set].source_order != ABI_SOURCE_IN_STREAM_ORDER;
}

uint64_t on_copy(struct call *call) {
  // With no GPU, the device address that acc_create returns is the host's own.
  if (call->api->runtime == RUNTIME_OPENACC) {
    watcher_exempt_mapping(CALL_OPERAND(call, to));
    watcher_exempt_mapping(CALL_OPERAND(call, from));
    queues_add_copy(call);
  }
  uint64_t bytes = CALL_OPERAND(call, bytes);
  struct copy_side from = operand_side(call, call->api->operands.from, bytes);
  from.is_read_at_once = is_read_at_once(call, 0);
  return record_transfer(call, operand_side(call, call->api->operands.to, bytes), from);
}

// The fill's element, repeated to 32 bits.
static uint32_t fill_pattern(const struct call *call) {
  uint32_t value = (uint32_t)CALL_OPERAND(call, value);
  switch (CALL_OPERAND(call, unit)) {
  case 1: return (uint8_t)value * 0x01010101u;
  case 2: return (uint16_t)value * 0x00010001u;
  default: return value;
  }
}

uint64_t on_fill(struct call *call) {
  struct copy_side to = {.start = CALL_OPERAND(call, to),
                         .row_bytes = CALL_OPERAND(call, unit) * CALL_OPERAND(call, width),
                         .rows = CALL_OPERAND(call, height),
                         .row_pitch = CALL_OPERAND(call, pitch),
                         .layers = 1};
  struct copy_side nothing = {0};
  struct event event = transfer(to, nothing);
  event.transfer.source = fill_pattern(call);
  return record_event(call, to, nothing, event);
}

static struct copy_side box_side(const struct abi_side_3d *side, const struct abi_copy_3d *copy) {
  bool is_empty = !copy->width || !copy->height || !copy->depth;
  if (side->memory == ABI_MEMORY_ARRAY || is_empty) return (struct copy_side){0};
  return (struct copy_side){.start = copy_side_start(side),
                            .row_bytes = copy->width,
                            .rows = copy->height,
                            .row_pitch = side->pitch,
                            .layers = copy->depth,
                            .layer_pitch = side->rows * side->pitch};
}

static uint64_t record_box(struct call *call, const struct abi_copy_3d *copy) {
  return record_transfer(call, box_side(&copy->to, copy), box_side(&copy->from, copy));
}

uint64_t on_copy_2d(struct call *call) {
  const struct abi_copy_2d *flat = CALL_POINTER(call, description);
  if (!flat) return on_call(call);
  struct abi_copy_3d copy = copy_as_3d(flat);
  return record_box(call, &copy);
}

uint64_t on_copy_3d(struct call *call) {
  const struct abi_copy_3d *copy = CALL_POINTER(call, description);
  if (!copy) return on_call(call);
  return record_box(call, copy);
}

// The copies come first, so that the model can blame the batch's failure on the one that overran.
uint64_t on_copy_batch(struct call *call) {
  const uint64_t *to = CALL_POINTER(call, to);
  const uint64_t *from = CALL_POINTER(call, from);
  const uint64_t *bytes = CALL_POINTER(call, bytes);
  if (!to || !from || !bytes) return on_call(call);
  struct copy_order last_blocking = {0};
  for (uint64_t i = 0; i < CALL_OPERAND(call, count); i++) {
    struct copy_side destination = plain_side(to[i], bytes[i]);
    struct copy_side source = plain_side(from[i], bytes[i]);
    source.is_read_at_once = is_read_at_once(call, i);
    struct copy_order order = copy_order_begin(call, destination, source);
    if (order.blocks) last_blocking = order;
    struct event event = transfer(destination, source);
    call_record(call, EVENT_TRANSFER, &event);
  }
  uint64_t result = on_call(call);
  copy_order_end(call, &last_blocking, result);
  return result;
}
