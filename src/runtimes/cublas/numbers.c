#include "runtimes/cublas/numbers.h"

struct number_type number_type_of(uint64_t data_type) {
  switch (data_type) {
#define ROW(name, number, bits, parts)                                                                       \
  case number: return (struct number_type){(bits) / 8, (bits) / 8 / (parts)};
    ABI_DATA_TYPES(ROW) // NOLINT(bugprone-branch-clone)
#undef ROW
  default: return (struct number_type){0};
  }
}

struct number_type number_type_of_computation(uint64_t compute_type) {
  switch (compute_type) {
#define ROW(name, number, type)                                                                              \
  case number: return number_type_of(ABI_##type);
    ABI_COMPUTE_TYPES(ROW) // NOLINT(bugprone-branch-clone)
#undef ROW
  default: return (struct number_type){0};
  }
}

// The last byte of each part holds its sign, which does not count.
static bool is_zero(const uint8_t *bytes, struct number_type type) {
  for (uint32_t i = 0; i < type.bytes; i++) {
    bool has_sign = (i + 1) % type.part_bytes == 0;
    if (bytes[i] & (has_sign ? 0x7F : 0xFF)) return false;
  }
  return true;
}

struct factor factor_of(struct library_work *work, const char *argument, uint64_t address,
                        struct number_type type, bool is_on_device) {
  if (!address) return (struct factor){.is_zero = true};
  if (!is_on_device) return (struct factor){.is_zero = is_zero((const uint8_t *)address, type)};
  library_work_add(work, access_of_buffer(argument, address, type.bytes, 1), EFFECT_READS | EFFECT_USES);
  return (struct factor){.on_device = {address, type.bytes, type.part_bytes}};
}

void factor_add_input(struct library_work *work, struct factor factor, struct access input) {
  input.factor = factor.on_device;
  if (!factor.is_zero) library_work_add(work, input, EFFECT_READS | EFFECT_USES);
}
