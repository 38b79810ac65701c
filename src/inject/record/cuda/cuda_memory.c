// Allocations whose size is not simply an argument.
#include "inject/record/core/generic.h"
#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_abi.h"

uint64_t on_pitched_allocation(struct call *call) {
  uint64_t result = call_real(call), height = CALL_OPERAND(call, height);
  if (!call_failed(call, result, CALL_OPERAND(call, width) * height))
    generic_record_acquisition(call, CALL_OPERAND(call, pitch) * height);
  return result;
}

uint64_t on_imported_block(struct call *call) {
  static _Atomic(void *) cache;
  uint64_t result = call_real(call), start = 0, bytes = 0;
  if (call_failed(call, result, 0)) return result;
  int (*get_range)(uint64_t *, uint64_t *, uint64_t) =
      binding_sibling(call->real, &cache, "cuMemGetAddressRange_v2");
  uint64_t address = CALL_OPERAND(call, handle);
  generic_record_acquisition(call,
                             get_range && !get_range(&start, &bytes, address) ? start + bytes - address : 0);
  return result;
}

uint64_t on_external_buffer(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_external_buffer *buffer = CALL_POINTER(call, description);
  if (!call_failed(call, result, 0)) generic_record_acquisition(call, buffer->size);
  return result;
}

// Packed, planar and compressed formats count as one byte a channel.
static uint64_t element_bytes(unsigned format, unsigned channels) {
  static const uint8_t sizes[] = {[0x02] = 2, [0x03] = 4, [0x09] = 2, [0x0a] = 4, [0x10] = 2, [0x20] = 4};
  return (uint64_t)channels * (format < sizeof sizes && sizes[format] ? sizes[format] : 1);
}

static uint64_t extent_at_level(size_t extent, uint64_t level) {
  return extent >> level ? extent >> level : 1;
}

uint64_t on_array_2d(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_array_2d *array = CALL_POINTER(call, description);
  if (call_failed(call, result, 0)) return result;
  uint64_t elements = array->width * extent_at_level(array->height, 0);
  generic_record_acquisition(call, elements * element_bytes(array->format, array->channels));
  return result;
}

uint64_t on_array_3d(struct call *call) {
  uint64_t result = call_real(call), elements = 0;
  const struct abi_array_3d *array = CALL_POINTER(call, description);
  if (call_failed(call, result, 0)) return result;
  for (uint64_t level = 0; level < CALL_OPERAND(call, count) && level < 32; level++)
    elements += extent_at_level(array->width, level) * extent_at_level(array->height, level) *
                extent_at_level(array->depth, level);
  generic_record_acquisition(call, elements * element_bytes(array->format, array->channels));
  return result;
}
