#include "inject/kernels/ptx/flag_uses.h"

#include "inject/kernels/ptx/loops.h"
#include "inject/kernels/ptx/uses.h"
#include "inject/kernels/shadow/manifest.h"

static uint32_t uses_of_fence(struct slice opcode) {
  if (slice_has(opcode, "sys")) return FLAG_ORDERS | FLAG_MAY_SIGNAL;
  return slice_has(opcode, "gl gpu") ? FLAG_ORDERS : 0;
}

uint32_t flag_uses_of(const struct analysis *analysis, const struct function *function,
                      const struct statement *statement) {
  struct slice opcode = statement->word;
  if (statement_is(statement, "membar fence")) return uses_of_fence(opcode);
  if (!statement_is(statement, "ld st atom red")) return 0;
  if (slice_has(opcode, "shared shared::cta shared::cluster local const param")) return 0;

  // A function may be called in a loop.
  bool may_repeat = !function->is_kernel || loops_depth(analysis, statement) > 0;
  uint32_t waits = may_repeat ? FLAG_ORDERS | FLAG_MAY_WAIT : 0;
  bool is_strong = slice_has(opcode, "volatile relaxed acquire release mmio cv cg wt");
  if (statement_is(statement, "ld")) return is_strong ? FLAG_ORDERS | waits : 0;
  if (statement_is(statement, "st")) return is_strong ? FLAG_ORDERS | FLAG_MAY_SIGNAL : 0;

  uint32_t uses = slice_has(opcode, "exch cas acquire release acq_rel") ? FLAG_ORDERS : 0;
  if (statement_is(statement, "atom") && uses_result_is_used(analysis, statement)) uses |= waits;
  if (slice_has(opcode, "sys")) uses |= FLAG_MAY_SIGNAL;
  return uses;
}
