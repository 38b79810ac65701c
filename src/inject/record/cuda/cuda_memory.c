// Allocations whose size is not simply an argument.
#include "inject/record/core/generic.h"
#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_abi.h"

// The driver chooses the pitch, so a failure can tell only of the width that was asked for.
uint64_t on_pitched_allocation(struct call *call) {
  uint64_t result = call_real(call);
  uint64_t height = CALL_OPERAND(call, height);
  if (!call_failed(call, result, CALL_OPERAND(call, width) * height))
    generic_record_acquisition(call, CALL_OPERAND(call, pitch) * height);
  return result;
}

// The bytes from `address` to the end of its allocation, or 0 if the driver does not say.
static uint64_t bytes_from(const struct call *call, uint64_t address) {
  static _Atomic(void *) cache;
  int (*get_range)(uint64_t *, uint64_t *, uint64_t) =
      binding_sibling(call->real, &cache, "cuMemGetAddressRange_v2");
  uint64_t start = 0;
  uint64_t bytes = 0;
  if (!get_range || get_range(&start, &bytes, address)) return 0;
  return start + bytes - address;
}

// Another process allocated this memory, so its size has to be asked for.
uint64_t on_imported_block(struct call *call) {
  uint64_t result = call_real(call);
  if (!call_failed(call, result, 0))
    generic_record_acquisition(call, bytes_from(call, CALL_OPERAND(call, handle)));
  return result;
}

uint64_t on_external_buffer(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_external_buffer *buffer = CALL_POINTER(call, description);
  if (!call_failed(call, result, 0)) generic_record_acquisition(call, buffer->size);
  return result;
}

// The size of an array's element. `format` is a CUarray_format. Packed, planar and compressed formats count
// as one byte a channel.
static uint64_t element_bytes(unsigned format, unsigned channels) {
  enum { UINT16 = 0x02, UINT32 = 0x03, INT16 = 0x09, INT32 = 0x0a, HALF = 0x10, FLOAT = 0x20 };
  switch (format) {
  case UINT16:
  case INT16:
  case HALF: return (uint64_t)channels * 2;
  case UINT32:
  case INT32:
  case FLOAT: return (uint64_t)channels * 4;
  default: return channels;
  }
}

// Each mipmap level halves an extent, down to 1. An extent of 0 is a dimension that the array lacks.
static uint64_t extent_at_level(size_t extent, uint64_t level) {
  uint64_t halved = extent >> level;
  return halved ? halved : 1;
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
  uint64_t result = call_real(call);
  uint64_t elements = 0;
  const struct abi_array_3d *array = CALL_POINTER(call, description);
  if (call_failed(call, result, 0)) return result;
  for (uint64_t level = 0; level < CALL_OPERAND(call, count) && level < 32; level++)
    elements += extent_at_level(array->width, level) * extent_at_level(array->height, level) *
                extent_at_level(array->depth, level);
  generic_record_acquisition(call, elements * element_bytes(array->format, array->channels));
  return result;
}
