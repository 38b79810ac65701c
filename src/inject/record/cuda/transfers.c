// Copies and fills. Each is recorded as the span of bytes that it writes and the span that it reads.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/offload/watcher.h"
#include "runtimes/cuda/cuda_copies.h"

struct span {
  uint64_t start, bytes;
};

static struct event transfer(struct span to, struct span from) {
  return (struct event){.transfer = {.destination = to.start,
                                     .bytes_written = to.bytes,
                                     .source = from.start,
                                     .bytes_read = from.bytes}};
}

static uint64_t record_transfer(struct call *call, struct span to, struct span from) {
  struct event event = transfer(to, from);
  return call_record_around(call, EVENT_TRANSFER, &event);
}

// A side that the row leaves out has no address: it is an array, or host memory that is not checked.
static struct span operand_span(const struct call *call, struct operand start, uint64_t bytes) {
  if (start.form == FORM_NONE) return (struct span){0};
  return (struct span){call_operand_value(call, start), bytes};
}

uint64_t on_copy(struct call *call) {
  // With no GPU, the device address that acc_create returns is the host's own.
  if (call->api->runtime == RUNTIME_OPENACC) {
    watcher_exempt_mapping(CALL_OPERAND(call, to));
    watcher_exempt_mapping(CALL_OPERAND(call, from));
  }
  uint64_t bytes = CALL_OPERAND(call, bytes);
  return record_transfer(call, operand_span(call, call->api->operands.to, bytes),
                         operand_span(call, call->api->operands.from, bytes));
}

// The span of a 2D fill runs from its first byte to its last, with the gaps between its rows.
uint64_t on_fill(struct call *call) {
  uint64_t row_bytes = CALL_OPERAND(call, unit) * CALL_OPERAND(call, width);
  uint64_t rows = CALL_OPERAND(call, height);
  struct span to = {.start = CALL_OPERAND(call, to)};
  if (row_bytes && rows) to.bytes = CALL_OPERAND(call, pitch) * (rows - 1) + row_bytes;
  return record_transfer(call, to, (struct span){0});
}

// The span of one side of a 3D copy, from its first byte to its last.
static struct span box_span(const struct abi_side_3d *side, const struct abi_copy_3d *copy) {
  bool is_empty = !copy->width || !copy->height || !copy->depth;
  if (side->memory == ABI_MEMORY_ARRAY || is_empty) return (struct span){0};
  uint64_t last_row = (copy->depth - 1) * side->rows + copy->height - 1;
  return (struct span){copy_side_start(side), last_row * side->pitch + copy->width};
}

static uint64_t record_box(struct call *call, const struct abi_copy_3d *copy) {
  return record_transfer(call, box_span(&copy->to, copy), box_span(&copy->from, copy));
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
  for (uint64_t i = 0; i < CALL_OPERAND(call, count); i++) {
    struct event event = transfer((struct span){to[i], bytes[i]}, (struct span){from[i], bytes[i]});
    call_record(call, EVENT_TRANSFER, &event);
  }
  return on_call(call);
}
