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

static struct span operand_span(const struct call *call, size_t index, uint64_t bytes) {
  return (struct span){call_operand(call, index), call->api->operands[index].form == FORM_NONE ? 0 : bytes};
}

uint64_t on_copy(struct call *call) {
  uint64_t bytes = call_operand(call, 2);
  return record_transfer(call, operand_span(call, 0, bytes), operand_span(call, 1, bytes));
}

uint64_t on_fill(struct call *call) {
  uint64_t row = call_operand(call, 1) * call_operand(call, 2), rows = call_operand(call, 4);
  uint64_t bytes = row && rows ? call_operand(call, 3) * (rows - 1) + row : 0;
  return record_transfer(call, operand_span(call, 0, bytes), (struct span){0});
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
  const struct abi_copy_2d *flat = call_structure(call, 0);
  if (!flat) return on_call(call);
  struct abi_copy_3d copy = copy_as_3d(flat);
  return record_box(call, &copy);
}

uint64_t on_copy_3d(struct call *call) {
  const struct abi_copy_3d *copy = call_structure(call, 0);
  return copy ? record_box(call, copy) : on_call(call);
}

// The copies come first, so that the model can blame the batch's failure on the one that overran.
uint64_t on_copy_batch(struct call *call) {
  const uint64_t *to = call_structure(call, 0), *from = call_structure(call, 1);
  const uint64_t *bytes = call_structure(call, 2);
  for (uint64_t i = 0; to && from && bytes && i < call_operand(call, 3); i++) {
    struct event event = transfer((struct span){to[i], bytes[i]}, (struct span){from[i], bytes[i]});
    call_record(call, EVENT_TRANSFER, &event);
  }
  return on_call(call);
}
