// The checks of shared and local memory. Each has one range of offsets that may be used, so a test is a few
// comparisons and needs no load.
#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/checkers.h"
#include "inject/kernels/machine/routines/stub_encoders.h"
#include "inject/kernels/shadow/protocol.h"

// An address has 24 bits of offset. Above those, a shared one has the rank of a thread block in its cluster.
enum { BITS_ABOVE_OFFSET = 8 };
enum { MATRIX_ROWS = 8, WARP_LANES = 32 };

// Accesses of one size at `address`, with each of these offsets in place of its own.
struct span {
  const struct memory_address *address;
  int32_t lowest_offset, highest_offset;
  uint32_t size;
  bool writes;
};

static struct span span_of(const struct checked_access *access) {
  int32_t offset = access->side.address.offset;
  return (struct span){&access->side.address, offset, offset, access->bytes, access->how & HOW_WRITES};
}

static struct span span_of_group(const struct access_group *group) {
  struct span span = span_of(group->members[0]);
  span.lowest_offset = group->lowest_offset;
  span.highest_offset = group->highest_offset;
  for (size_t i = 1; i < group->count; i++) span.writes |= (group->members[i]->how & HOW_WRITES) != 0;
  return span;
}

// The compiler widens loads, so only their first byte is sure to be meant.
static uint32_t bytes_that_count(struct span span) {
  return (uint32_t)(span.highest_offset - span.lowest_offset) + (span.writes ? span.size : 1);
}

static void describe_operation(struct checked_access *access, uint32_t space) {
  access->bytes = access->access.size;
  access->how |= space | (access->bytes - 1);
  if (access->side.operation != MEMORY_LOAD) access->how |= HOW_WRITES;
  if (access->side.operation == MEMORY_ATOMIC) access->how |= HOW_USES;
}

// Leaves in the first scratch register how far the span's lowest address is from `start`, as 24 bits without
// a sign, so that an address before the start is far beyond any end. Then adds `addend`. Sets the flag if the
// address is misaligned.
static void emit_distance(struct emitter *emitter, struct span span, uint32_t start, uint32_t addend,
                          const struct scratch *scratch) {
  unsigned distance = scratch->pairs[0];
  unsigned base = span.address->base;
  int32_t offset = span.lowest_offset;
  if (span.address->uniform != URZ || span.address->scale != 1 || offset % (int32_t)span.size) {
    struct memory_address rest = *span.address;
    rest.offset = offset % (int32_t)span.size;
    emit_address(emitter, distance, &rest, scratch->flag);
    base = distance;
    offset -= rest.offset;
  }
  emit_test_bits_or(emitter, scratch->flag, base, immediate(span.size - 1), NEVER);
  emit_shift_left_add(emitter, distance, base, BITS_ABOVE_OFFSET,
                      ((uint32_t)offset - start) << BITS_ABOVE_OFFSET);
  emit_shift_right_add(emitter, distance, distance, BITS_ABOVE_OFFSET, addend);
}

static void emit_shared_test(const struct check_target *target, struct span span, struct value dynamic_bytes,
                             const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  const struct shared_layout *layout = routine_calls_shared_layout(target->calls);
  uint32_t addend = layout->start + bytes_that_count(span);
  struct value limit = dynamic_bytes;
  if (layout->is_end_known) {
    addend -= layout->static_end;
  } else {
    limit = in_register(scratch->pairs[0] + 1);
    emit_read_special(emitter, scratch->pairs[0] + 1, SPECIAL_SHARED_BYTES);
  }
  emit_distance(emitter, span, layout->start, addend, scratch);
  emit_compare_or(emitter, scratch->flag, scratch->pairs[0], COMPARE_GREATER | COMPARE_SIGNED, limit,
                  if_set(scratch->flag));
}

// The stack may be used from its pointer up, since a function may be given its callers' arrays.
static void emit_local_test(const struct check_target *target, struct span span,
                            const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  unsigned offset = scratch->pairs[0];
  unsigned end = offset + 1;
  emit_distance(emitter, span, 0, 0, scratch);
  emit_add(emitter, end, offset, immediate(bytes_that_count(span)));
  emit_compare_or(emitter, scratch->flag, offset, COMPARE_LESS, in_register(STACK_POINTER),
                  if_set(scratch->flag));
  emit_compare_or(emitter, scratch->flag, end, COMPARE_GREATER, in_constant(DRIVER_BANK, DRIVER_STACK_TOP),
                  if_set(scratch->flag));
}

static void emit_flag_only_if(struct emitter *emitter, unsigned flag, struct predicate condition) {
  if (!predicate_is_always_true(condition))
    emit_predicate_logic(emitter, flag, if_set(flag), condition, ALWAYS, TABLE_A & TABLE_B);
}

// Only the lanes that name a row of a matrix need a right address.
static void emit_flag_only_for_rows(struct emitter *emitter, const struct memory_access *access,
                                    const struct scratch *scratch) {
  uint32_t rows = MATRIX_ROWS * access->matrix_count;
  if (access->shape != SHAPE_MATRIX || rows == WARP_LANES) return;
  emit_read_special(emitter, scratch->pairs[0], SPECIAL_LANE);
  emit_compare_and(emitter, scratch->flag, scratch->pairs[0], COMPARE_LESS, immediate(rows),
                   if_set(scratch->flag));
}

// To drop an access to an mbarrier, or a store that arrives at one, would leave threads waiting for ever.
static bool can_be_dropped(const struct memory_access *access) {
  return access->shape != SHAPE_MBARRIER && access->shape != SHAPE_REMOTE;
}

// The flag holds where the test has failed.
static void emit_verdict_after_test(const struct check_target *target, const struct checked_access *access,
                                    const struct scratch *scratch, unsigned allowed) {
  struct emitter *emitter = target->emitter;
  unsigned flag = scratch->flag;
  unsigned pair = scratch->pairs[0];
  struct label is_right = emitter_new_label(emitter);
  emit_flag_only_if(emitter, flag, if_set(allowed));
  emit_flag_only_for_rows(emitter, &access->access, scratch);
  emit_select(emitter, scratch->pairs[1], RZ, immediate(1), negation_of(if_set(flag)));
  emit_branch_if_none(emitter, if_set(flag), flag, is_right);

  emit_address(emitter, pair, &access->side.address, flag);
  emit_compare_and(emitter, flag, scratch->pairs[1], COMPARE_UNEQUAL, immediate(0), ALWAYS);
  struct routine_check check = {access->site, access->how, access->bytes, pair, pair, flag};
  routine_calls_check(target->calls, &check);
  if (access->access.shape == SHAPE_MATRIX)
    emit_vote_any(emitter, flag, if_set(flag)); // the warp makes it as one
  if (can_be_dropped(&access->access))
    emit_predicate_logic(emitter, allowed, if_set(allowed), if_set(flag), ALWAYS, TABLE_A & ~TABLE_B);
  emitter_place_label(emitter, is_right);
}

static bool is_always_in_static_part(const struct check_target *target, const struct checked_access *access) {
  const struct shared_layout *layout = routine_calls_shared_layout(target->calls);
  if (!layout->is_end_known || layout->static_end == reserved_bytes_at_start(target->architecture))
    return false;
  struct shared_offsets offsets = routine_calls_shared_offsets(target->calls, access->instruction);
  return offsets.alignment >= access->bytes && offsets.lowest >= layout->start &&
         (uint64_t)offsets.highest + bytes_that_count(span_of(access)) <= layout->static_end;
}

static bool describe_shared(const struct check_target *target, struct checked_access *access) {
  describe_operation(access, HOW_SHARED);
  if (access->access.shape == SHAPE_MATRIX) access->how |= HOW_MATRIX;
  if (poison_plan_add(routine_calls_poison_plan(target->calls), target, access)) {
    access->how |= HOW_MAY_BE_POISON;
    return true;
  }
  // Otherwise it would keep loads whose values matter from sharing a test with others.
  if (access->side.operation == MEMORY_LOAD) access->how &= ~(uint32_t)HOW_USES;
  if (is_always_in_static_part(target, access)) access->bytes = 0;
  return true;
}

static void emit_quick_shared_test(const struct check_target *target, const struct access_group *group,
                                   const struct scratch *scratch) {
  struct value dynamic_bytes = in_constant(DRIVER_BANK, DRIVER_DYNAMIC_SHARED_BYTES);
  if (group->members[0]->how & HOW_MAY_BE_POISON)
    dynamic_bytes = in_uniform(routine_calls_poison_plan(target->calls)->limit);
  emit_shared_test(target, span_of_group(group), dynamic_bytes, scratch);
  emit_flag_only_if(target->emitter, scratch->flag, group->guard);
}

static bool knows_shared_end(const struct check_target *target, const struct access_group *group) {
  (void)group;
  return routine_calls_shared_layout(target->calls)->is_end_known;
}

static void emit_shared_verdict(const struct check_target *target, const struct checked_access *access,
                                const struct scratch *scratch, unsigned allowed) {
  emit_shared_test(target, span_of(access), in_constant(DRIVER_BANK, DRIVER_DYNAMIC_SHARED_BYTES), scratch);
  if (access->how & HOW_MAY_BE_POISON)
    emit_poison_test(target->emitter, routine_calls_poison_plan(target->calls), &access->side.address,
                     scratch, allowed);
  emit_verdict_after_test(target, access, scratch, allowed);
}

const struct access_checker shared_checker = {
    .describe = describe_shared,
    .emit_quick_test = emit_quick_shared_test,
    .emit_verdict = emit_shared_verdict,
    .tests_with_one_register = knows_shared_end,
};

// Spills, and variables whose place the compiler knows, are reached through the stack pointer itself.
static bool describe_local(const struct check_target *target, struct checked_access *access) {
  (void)target;
  describe_operation(access, HOW_LOCAL);
  const struct memory_address *address = &access->side.address;
  if (address->base == STACK_POINTER && address->uniform == URZ) access->bytes = 0;
  return true;
}

static void emit_quick_local_test(const struct check_target *target, const struct access_group *group,
                                  const struct scratch *scratch) {
  emit_local_test(target, span_of_group(group), scratch);
  emit_flag_only_if(target->emitter, scratch->flag, group->guard);
}

static void emit_local_verdict(const struct check_target *target, const struct checked_access *access,
                               const struct scratch *scratch, unsigned allowed) {
  emit_local_test(target, span_of(access), scratch);
  emit_verdict_after_test(target, access, scratch, allowed);
}

const struct access_checker local_checker = {
    .describe = describe_local,
    .emit_quick_test = emit_quick_local_test,
    .emit_verdict = emit_local_verdict,
};

// A cluster's window has each thread block's shared memory in 16 MiB of its own.
static void emit_is_shared(struct emitter *emitter, unsigned flag, unsigned address) {
  bool has_clusters = emitter_architecture(emitter)->has_hopper_encodings;
  emit_is_in_space(emitter, flag, address, has_clusters ? SPACE_CLUSTER : SPACE_SHARED);
}

void emit_other_spaces_test(const struct check_target *target, const struct checked_access *access,
                            const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  unsigned doubt = scratch->pairs[0];
  unsigned end = doubt + 1;
  unsigned address = scratch->pairs[1];
  unsigned offset = address + 1; // once the whole address is no longer needed
  unsigned flag = scratch->flag;
  emit_select(emitter, doubt, RZ, immediate(1), negation_of(if_set(flag)));
  emit_address(emitter, address, &access->side.address, flag);
  emit_shared_end(emitter, routine_calls_shared_layout(target->calls), end);
  emit_is_in_space(emitter, flag, address, SPACE_GLOBAL);
  emit_select(emitter, doubt, doubt, immediate(0), if_set(flag));
  emit_is_shared(emitter, flag, address);
  emit_select(emitter, end, end, immediate(UINT32_MAX), if_set(flag));
  emit_is_in_space(emitter, flag, address, SPACE_LOCAL);
  emit_select(emitter, end, end, in_constant(DRIVER_BANK, DRIVER_STACK_TOP), negation_of(if_set(flag)));

  emit_and(emitter, offset, address, immediate(SHARED_OFFSET_MASK));
  emit_compare_and(emitter, flag, offset, COMPARE_LESS, in_register(STACK_POINTER), if_set(flag));
  emit_add(emitter, offset, offset, immediate(bytes_that_count(span_of(access))));
  emit_compare_or(emitter, flag, offset, COMPARE_GREATER, in_register(end), if_set(flag));
  emit_test_logic_or(emitter, flag, address, immediate(access->bytes - 1), doubt,
                     (TABLE_A & TABLE_B) | TABLE_C, if_set(flag));
}
