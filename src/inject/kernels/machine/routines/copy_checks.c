// The checks of bulk and tensor copies. A copy is made once for the warp, with operands in uniform registers.
// One lane hands those to the routine, which judges both sides at once.
#include "inject/kernels/machine/routines/arguments.h"
#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/checkers.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

enum { SOURCE, TARGET, MOST_DIMENSIONS = 5 };

static bool is_global(const struct memory_side *side) { return side->space != MEMORY_SHARED; }

// A site stands for the first or the last byte of one side.
static bool describe_copy(const struct check_target *target, struct checked_access *access) {
  (void)target;
  if (access->access.bulk.is_im2col) return false;
  bool is_tensor = access->access.shape == SHAPE_TENSOR;
  access->bytes = 1;
  access->how = is_tensor ? HOW_TENSOR : HOW_BULK | (BULK_COPY_ALIGNMENT - 1);
  if (!is_global(&access->side)) access->how |= HOW_SHARED | (is_tensor ? TENSOR_BOX_ALIGNMENT - 1 : 0);
  if (access->side.operation != MEMORY_LOAD) access->how |= HOW_WRITES;
  if (access->side.operation == MEMORY_ATOMIC) access->how |= HOW_USES;
  return true;
}

static uint32_t kind_of(const struct memory_access *copy) {
  uint32_t kind = 0;
  if (is_global(&copy->sides[SOURCE])) kind |= COPY_FROM_GLOBAL;
  if (is_global(&copy->sides[TARGET])) kind |= COPY_TO_GLOBAL;
  if (copy->sides[TARGET].operation == MEMORY_ATOMIC) kind |= COPY_REDUCES;
  if (copy->shape == SHAPE_TENSOR) kind |= COPY_THROUGH_MAP;
  if (copy->bulk.is_multicast) kind |= COPY_IS_MULTICAST;
  return kind;
}

static void pass_uniform(const struct check_target *target, int32_t argument, unsigned uniform,
                         unsigned carrier) {
  if (uniform == URZ) return;
  emit_move(target->emitter, carrier, in_uniform(uniform));
  routine_calls_pass(target->calls, argument, carrier);
}

// A bulk copy has its receivers above its length, and a tensor copy in a register of their own.
static void pass_receivers(const struct check_target *target, const struct memory_access *copy,
                           unsigned carrier) {
  if (copy->shape == SHAPE_BULK) {
    emit_move(target->emitter, carrier, in_uniform(copy->bulk.length));
    emit_shift_right(target->emitter, carrier, carrier, immediate(16));
    routine_calls_pass(target->calls, COPY_RECEIVERS, carrier);
  } else {
    pass_uniform(target, COPY_RECEIVERS, copy->bulk.receivers, carrier);
  }
}

static void pass_operands(const struct check_target *target, const struct memory_access *copy,
                          unsigned pair) {
  if (!is_global(&copy->sides[SOURCE]))
    pass_uniform(target, COPY_SHARED_SOURCE, copy->sides[SOURCE].address.uniform, pair);
  if (!is_global(&copy->sides[TARGET]))
    pass_uniform(target, COPY_SHARED_TARGET, copy->sides[TARGET].address.uniform, pair + 1);
  pass_uniform(target, COPY_BARRIER, copy->bulk.mbarrier, pair);
  pass_uniform(target, COPY_LENGTH, copy->bulk.length, pair + 1);
  if (copy->bulk.is_multicast) pass_receivers(target, copy, pair);
  if (copy->shape != SHAPE_TENSOR) return;
  for (unsigned i = 0; i < MOST_DIMENSIONS; i++) {
    int32_t argument = COPY_COORDINATES + (int32_t)(i * sizeof(uint32_t));
    if (i < copy->bulk.dimensions)
      pass_uniform(target, argument, copy->bulk.coordinates + i, pair + i % 2);
    else
      routine_calls_pass(target->calls, argument, RZ);
  }
}

// The uniform pair that holds the tensor map's address, or that of the global side. URZ if there is neither.
static unsigned address_of(const struct memory_access *copy) {
  if (copy->shape == SHAPE_TENSOR) return copy->bulk.tensor_map;
  for (size_t side = SOURCE; side <= TARGET; side++)
    if (is_global(&copy->sides[side])) return copy->sides[side].address.uniform;
  return URZ;
}

static void emit_copy_verdict(const struct check_target *target, const struct checked_access *access,
                              const struct scratch *scratch, unsigned allowed) {
  if (!access->is_first_side) return;
  struct emitter *emitter = target->emitter;
  const struct memory_access *copy = &access->access;
  unsigned pair = scratch->pairs[0];
  unsigned flag = scratch->flag;
  struct label is_not_made = emitter_new_label(emitter);
  emit_branch_if_none(emitter, if_set(allowed), flag, is_not_made);
  emit_elect(emitter, flag, if_set(allowed), pair);
  pass_operands(target, copy, pair);
  unsigned address = address_of(copy);
  if (address != URZ) {
    emit_move(emitter, pair, in_uniform(address));
    emit_move(emitter, pair + 1, in_uniform(address + 1));
  }
  struct routine_check check = {access->site, kind_of(copy), 0, pair, pair, flag};
  routine_calls_check_copy(target->calls, &check);
  emit_vote_any(emitter, flag, if_set(flag));
  emit_predicate_logic(emitter, allowed, if_set(allowed), if_set(flag), ALWAYS, TABLE_A & ~TABLE_B);
  emitter_place_label(emitter, is_not_made);
}

const struct access_checker copy_checker = {.describe = describe_copy, .emit_verdict = emit_copy_verdict};
