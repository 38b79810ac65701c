// The checks of bulk and tensor copies. A copy is made once for the warp, with operands in uniform registers.
// One lane hands those to the routine, which judges both sides at once.
//
// That takes microseconds, in which a matrix product loads several boxes. So the routine leaves a memo on the
// stack once it has found a whole tensor usable, and a bulk copy asks the summary first.
#include "inject/kernels/machine/patch/global_checks.h"
#include "inject/kernels/machine/routines/arguments.h"
#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/checkers.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

enum { SOURCE, TARGET, MOST_DIMENSIONS = 5 };
enum { LENGTH_BITS = 0xFFFF };

static bool is_global(const struct memory_side *side) { return side->space != MEMORY_SHARED; }

// A site stands for the first or the last byte of one side.
static bool describe_copy(const struct check_target *target, struct checked_access *access) {
  if (access->access.bulk.is_im2col || !routine_calls_can_check_copies(target->calls)) return false;
  bool is_tensor = access->access.shape == SHAPE_TENSOR;
  access->bytes = 1;
  access->how = is_tensor ? HOW_TENSOR : HOW_BULK | (BULK_COPY_ALIGNMENT - 1);
  if (!is_global(&access->side)) access->how |= HOW_SHARED | (is_tensor ? TENSOR_BOX_ALIGNMENT - 1 : 0);
  if (access->side.operation != MEMORY_LOAD) access->how |= HOW_WRITES;
  if (access->side.operation == MEMORY_ATOMIC) access->how |= HOW_USES;
  return true;
}

static bool loads_tensor(const struct memory_access *copy) {
  return copy->shape == SHAPE_TENSOR && is_global(&copy->sides[SOURCE]);
}

// A memo holds for one map in one launch. A graph's launches all have the same number, so it also expires
// with the clock, within a millisecond. The spare register is overwritten.
static void emit_memo_key(struct emitter *emitter, const struct memory_access *copy, unsigned key,
                          unsigned spare) {
  enum { EXPIRY_SHIFT = 20, ODD_FACTOR = 0x2545F491 };
  emit_read_clock(emitter, spare);
  emit_move(emitter, key, in_constant(DRIVER_BANK, DRIVER_GRID_NUMBER));
  emit_shift_right(emitter, spare, spare, immediate(EXPIRY_SHIFT));
  emit_multiply_add(emitter, key, key, immediate(ODD_FACTOR), spare);
  emit_multiply_add(emitter, key, key, immediate(ODD_FACTOR), RZ);
  emit_add(emitter, key, key, in_uniform(copy->bulk.tensor_map));
}

// The first scratch register holds the copy's bytes. This adds to the flag.
static void emit_shared_side_test(const struct check_target *target, const struct checked_access *access,
                                  const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  const struct shared_layout *layout = routine_calls_shared_layout(target->calls);
  unsigned end = scratch->pairs[0];
  unsigned spare = end + 1;
  emit_move(emitter, spare, in_uniform(access->side.address.uniform));
  emit_test_bits_or(emitter, scratch->flag, spare, immediate(access->how & HOW_ALIGNMENT),
                    if_set(scratch->flag));
  emit_and(emitter, spare, spare, immediate(SHARED_OFFSET_MASK));
  emit_add(emitter, end, end, in_register(spare));
  emit_shared_end(emitter, layout, spare);
  emit_compare_or(emitter, scratch->flag, end, COMPARE_GREATER, in_register(spare), if_set(scratch->flag));
}

// Only the lane that made the call has the memo, so it is enough that one lane passes.
static void emit_memo_test(const struct check_target *target, const struct checked_access *access,
                           const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  unsigned first = scratch->pairs[0];
  unsigned key = first + 1;
  int32_t memo = routine_calls_memo(target->calls, access->instruction);
  emit_memo_key(emitter, &access->access, key, first);
  emit_load_stack(emitter, first, sizeof(uint32_t), memo);
  emit_compare_and(emitter, scratch->flag, first, COMPARE_UNEQUAL, in_register(key), ALWAYS);
  emit_load_stack(emitter, first, sizeof(uint32_t), memo + (int32_t)sizeof(uint32_t));
  emit_shared_side_test(target, access, scratch);
  emit_vote_any(emitter, scratch->flag, negation_of(if_set(scratch->flag)));
  emit_set_predicate(emitter, scratch->flag, negation_of(if_set(scratch->flag)));
}

static void emit_bulk_length(struct emitter *emitter, const struct memory_access *copy, unsigned bytes) {
  emit_move(emitter, bytes, in_uniform(copy->bulk.length));
  emit_and(emitter, bytes, bytes, immediate(LENGTH_BITS));
  emit_multiply_add(emitter, bytes, bytes, immediate(BULK_COPY_ALIGNMENT), RZ);
}

// The summary's byte for the first address speaks of at least a region's length from there.
static void emit_bulk_global_test(const struct check_target *target, const struct checked_access *access,
                                  const struct scratch *scratch) {
  struct checked_access start = *access;
  const struct checked_access *member = &start;
  start.bytes = BULK_COPY_ALIGNMENT;
  emit_summary_address(target);
  global_checker.emit_quick_test(target, &(struct access_group){&member, 1, 0, 0, ALWAYS}, scratch);
  emit_bulk_length(target->emitter, &access->access, scratch->pairs[0]);
  emit_compare_or(target->emitter, scratch->flag, scratch->pairs[0], COMPARE_GREATER,
                  immediate(1 << REGION_SHIFT), if_set(scratch->flag));
}

static void emit_quick_copy_test(const struct check_target *target, const struct access_group *group,
                                 const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  const struct checked_access *access = group->members[0];
  const struct memory_access *copy = &access->access;
  emitter_wait_for(emitter, schedule_of(access->instruction->bits).wait_mask);
  if (copy->shape == SHAPE_BULK && is_global(&access->side)) {
    emit_bulk_global_test(target, access, scratch);
  } else if (copy->shape == SHAPE_BULK) {
    emit_set_predicate(emitter, scratch->flag, NEVER);
    emit_bulk_length(emitter, copy, scratch->pairs[0]);
    emit_shared_side_test(target, access, scratch);
  } else if (!loads_tensor(copy)) {
    emit_set_predicate(emitter, scratch->flag, ALWAYS);
  } else if (is_global(&access->side)) {
    emit_set_predicate(emitter, scratch->flag, NEVER); // the other side's test covers this one
  } else {
    emit_memo_test(target, access, scratch);
  }
}

// Copies with the same address may differ in their other operands.
static bool never_joins(const struct checked_access *first, const struct checked_access *other) {
  (void)first;
  (void)other;
  return false;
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

static void pass_memo(const struct check_target *target, const struct checked_access *access, unsigned pair) {
  if (!loads_tensor(&access->access)) {
    routine_calls_pass(target->calls, COPY_MEMO, RZ);
    return;
  }
  emit_memo_key(target->emitter, &access->access, pair + 1, pair);
  int32_t memo = routine_calls_memo(target->calls, access->instruction);
  emit_add(target->emitter, pair, STACK_POINTER, immediate((uint32_t)memo));
  routine_calls_pass(target->calls, COPY_MEMO, pair);
  routine_calls_pass(target->calls, COPY_MEMO_KEY, pair + 1);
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
  pass_memo(target, access, pair);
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

const struct access_checker copy_checker = {
    .describe = describe_copy,
    .emit_quick_test = emit_quick_copy_test,
    .may_join = never_joins,
    .emit_verdict = emit_copy_verdict,
};
