#include "inject/kernels/machine/patch/checks.h"

static void emit_narrow_address(struct emitter *emitter, unsigned result,
                                const struct memory_address *address) {
  unsigned sum = address->base;
  if (address->scale > 1 && sum != RZ) {
    emit_shift_left(emitter, result, sum, immediate((uint32_t)__builtin_ctz(address->scale)));
    sum = result;
  }
  if (address->uniform != URZ) {
    emit_add(emitter, result, sum, in_uniform(address->uniform));
    sum = result;
  }
  if (address->offset || sum != result) emit_add(emitter, result, sum, immediate((uint32_t)address->offset));
}

static void emit_wide_address(struct emitter *emitter, unsigned result, const struct memory_address *address,
                              unsigned carry) {
  unsigned low = address->base;
  unsigned high = RZ;
  if (low != RZ && address->base_is_pair) {
    high = low + 1;
  } else if (low != RZ && address->base_is_signed) {
    high = result + 1;
    emit_shift_right_signed(emitter, high, low, immediate(31));
  }
  if (address->uniform != URZ) {
    emit_add_setting_carry(emitter, result, carry, low, in_uniform(address->uniform));
    emit_add_with_carry(emitter, result + 1, high, in_uniform(address->uniform + 1), carry);
    low = result;
    high = result + 1;
  }
  if (address->offset) {
    emit_add_setting_carry(emitter, result, carry, low, immediate((uint32_t)address->offset));
    emit_add_with_carry(emitter, result + 1, high, immediate(address->offset < 0 ? UINT32_MAX : 0), carry);
    return;
  }
  if (low != result) emit_move(emitter, result, in_register(low));
  if (high != result + 1) emit_move(emitter, result + 1, in_register(high));
}

void emit_address(struct emitter *emitter, unsigned result_pair, const struct memory_address *address,
                  unsigned predicate) {
  if (address->is_wide)
    emit_wide_address(emitter, result_pair, address, predicate);
  else
    emit_narrow_address(emitter, result_pair, address);
}
