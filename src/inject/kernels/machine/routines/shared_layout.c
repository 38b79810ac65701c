#include "inject/kernels/machine/routines/shared_layout.h"

#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

enum { FIRST_GPU_THAT_RESERVES_THE_START = 90 };

// The driver's constants that give the place of the reserved bytes.
struct reserved_offsets {
  int32_t first, last;
};
static const struct reserved_offsets RESERVED_AT_START = {0x68, 0x6C};
static const struct reserved_offsets RESERVED_AT_END = {0x120, 0x128};

// Cooperative groups keep their scratch space there. A pointer to it may be passed to another function, or
// come back from one.
static bool may_use_reserved_bytes(const struct cubin_function *function, const struct code *code,
                                   struct reserved_offsets reserved) {
  if (!function->is_kernel || function->callees.count) return true;
  for (uint32_t i = 0; i < code->count; i++) {
    struct constant_operand constant;
    if (!instruction_constant(&code->instructions[i], &constant) || constant.bank || constant.is_indexed)
      continue;
    if (constant.offset <= reserved.last && constant.offset + constant.size > reserved.first) return true;
  }
  return false;
}

uint32_t reserved_bytes_at_start(const struct architecture *architecture) {
  return architecture->sm >= FIRST_GPU_THAT_RESERVES_THE_START ? SHARED_RESERVED_BYTES : 0;
}

struct shared_layout shared_layout_of(const struct cubin_function *function, const struct code *code) {
  struct shared_layout layout = {.static_end = function->shared_bytes};
  if (!reserved_bytes_at_start(code->architecture)) {
    layout.is_end_known = !may_use_reserved_bytes(function, code, RESERVED_AT_END);
    return layout;
  }
  layout.is_end_known = function->is_kernel;
  if (layout.static_end < SHARED_RESERVED_BYTES) layout.static_end += SHARED_RESERVED_BYTES;
  if (!may_use_reserved_bytes(function, code, RESERVED_AT_START)) layout.start = SHARED_RESERVED_BYTES;
  return layout;
}

void emit_shared_end(struct emitter *emitter, const struct shared_layout *layout, unsigned result) {
  if (!layout->is_end_known) {
    emit_read_special(emitter, result, SPECIAL_SHARED_BYTES);
    return;
  }
  emit_move(emitter, result, immediate(layout->static_end));
  emit_add(emitter, result, result, in_constant(DRIVER_BANK, DRIVER_DYNAMIC_SHARED_BYTES));
}
