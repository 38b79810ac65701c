// Copies and fills. Each is recorded as the span of bytes that it writes and the span that it reads.
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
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

static struct span operand_span(const struct call *call, struct operand start, uint64_t bytes) {
  if (start.form == FORM_NONE) return (struct span){0};
  return (struct span){call_operand_value(call, start), bytes};
}

uint64_t on_copy(struct call *call) {
  uint64_t bytes = CALL_OPERAND(call, bytes);
  return record_transfer(call, operand_span(call, call->api->operands.to, bytes),
                         operand_span(call, call->api->operands.from, bytes));
}

uint64_t on_fill(struct call *call) {
  uint64_t row = CALL_OPERAND(call, unit) * CALL_OPERAND(call, width), rows = CALL_OPERAND(call, height);
  uint64_t bytes = row && rows ? CALL_OPERAND(call, pitch) * (rows - 1) + row : 0;
  return record_transfer(call, operand_span(call, call->api->operands.to, bytes), (struct span){0});
}

static struct span box_span(const struct abi_side_3d *side, const struct abi_copy_3d *copy) {
  if (side->memory == ABI_MEMORY_ARRAY || !copy->width || !copy->height || !copy->depth)
    return (struct span){0};
  return (struct span){copy_side_start(side),
                       ((copy->depth - 1) * side->rows + copy->height - 1) * side->pitch + copy->width};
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
  return copy ? record_box(call, copy) : on_call(call);
}

// The copies come first, so that the model can blame the batch's failure on the one that overran.
uint64_t on_copy_batch(struct call *call) {
  const uint64_t *to = CALL_POINTER(call, to), *from = CALL_POINTER(call, from);
  const uint64_t *bytes = CALL_POINTER(call, bytes);
  for (uint64_t i = 0; to && from && bytes && i < CALL_OPERAND(call, count); i++) {
    struct event event = transfer((struct span){to[i], bytes[i]}, (struct span){from[i], bytes[i]});
    call_record(call, EVENT_TRANSFER, &event);
  }
  return on_call(call);
}
