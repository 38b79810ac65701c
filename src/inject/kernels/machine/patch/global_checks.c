// There are three tiers. The quick test reads one byte of the summary. The verdict reads the shadow, and
// marks first writes. Whatever that cannot pass goes to the routine, which reads the shadow afresh, so an old
// copy in the processor's cache can cost time but never cause a finding.
//
// A mark is stored before the data, so whatever orders the data for another thread orders the mark too.
#include "inject/kernels/machine/patch/global_checks.h"

#include "inject/kernels/machine/routines/calls.h"
#include "inject/kernels/machine/routines/checkers.h"
#include "inject/kernels/shadow/protocol.h"

enum { ENTRY_SIZE = 8, WORD_BYTES = 4 };
enum { BYTES_OF_A_SHADOW_BYTE = 4, BYTES_OF_A_SHADOW_WORD = 16, WRITTEN_SHIFT = 4 };
enum { TAG_BITS = SHADOW_PAGE_BYTES - 1, PAGE_OFFSET_BITS = (1 << PAGE_SHIFT) - 1 };

static bool is_zero_filling(const struct checked_access *access) {
  return access->is_first_side && access->access.fills_with_zeros;
}

static bool describe(const struct check_target *target, struct checked_access *access) {
  (void)target;
  // A copy that fills with zeros is judged by the last byte that it reads.
  access->bytes = is_zero_filling(access) ? 1 : access->access.size;
  access->how |= access->bytes - 1;
  if (access->side.operation != MEMORY_LOAD) access->how |= HOW_WRITES;
  if (access->side.space == MEMORY_GENERIC) access->how |= HOW_GENERIC;
  bool has_known_size = __builtin_popcount(access->bytes) == 1 && access->bytes <= BYTES_OF_A_SHADOW_WORD;
  return has_known_size && access->side.address.is_wide && access->side.address.scale == 1;
}

// Rounded down, also for a negative offset.
static int32_t regions_in(int32_t offset) { return offset >> REGION_SHIFT; }

static bool may_join(const struct checked_access *first, const struct checked_access *other) {
  int32_t offset = first->side.address.offset;
  int32_t other_offset = other->side.address.offset;
  if (regions_in(offset) != regions_in(other_offset)) return false;
  // A store can rely on the test of a load whose value matters, since that finds all written.
  if (is_plain_write(first) != is_plain_write(other) && !(first->how & HOW_USES)) return false;
  // The marks of narrow stores are bits, which must be the same in each member's word.
  bool marks_bits = is_plain_write(first) && first->bytes < BYTES_OF_A_SHADOW_BYTE;
  return !marks_bits || (other_offset - offset) % BYTES_OF_A_SHADOW_WORD == 0;
}

static bool has_plain_pointer(const struct memory_address *address) {
  return address->base != RZ && address->base_is_pair && address->uniform == URZ;
}

// The pair that holds the address without its offset. Only if the program has none is it made in the scratch.
static unsigned emit_pointer(struct emitter *emitter, struct memory_address address,
                             const struct scratch *scratch) {
  if (has_plain_pointer(&address)) return address.base;
  address.offset = 0;
  emit_address(emitter, scratch->pairs[0], &address, scratch->flag);
  return scratch->pairs[0];
}

static bool has_misaligned_offsets(const struct access_group *group) {
  return group->lowest_offset % (int32_t)group->members[0]->bytes != 0;
}

static bool tests_with_one_register(const struct check_target *target, const struct access_group *group) {
  const struct checked_access *first = group->members[0];
  return target->summary_pair != URZ && has_plain_pointer(&first->side.address) &&
         !has_misaligned_offsets(group) && !is_plain_write(first);
}

static uint32_t summary_needed_by(const struct access_group *group) {
  for (size_t i = 0; i < group->count; i++)
    if (group->members[i]->how & (HOW_USES | HOW_WRITES | HOW_FOLLOWED)) return SUMMARY_WRITTEN;
  return SUMMARY_USABLE;
}

// `region` is `byte` itself, or the second of its pair.
static void emit_load_of_summary(const struct check_target *target, unsigned byte, unsigned region,
                                 struct predicate guard) {
  struct emitter *emitter = target->emitter;
  if (target->summary_pair != URZ) {
    emitter_guard_next(emitter, guard);
    emit_load_global_indexed(emitter, byte, 1, target->summary_pair, region);
    return;
  }
  emit_add(emitter, byte, region, state_word(target, STATE_SUMMARY));
  emit_move(emitter, region, state_word(target, STATE_SUMMARY + WORD_BYTES));
  emitter_guard_next(emitter, guard);
  emit_load_global(emitter, byte, 1, byte, 0, MAY_BE_CACHED);
}

void emit_summary_address(const struct check_target *target) {
  if (target->summary_pair != URZ)
    emit_load_constant_pair(target->emitter, target->summary_pair, state_word(target, STATE_SUMMARY));
}

// It leaves the summary's byte in the first scratch register, or SUMMARY_UNKNOWN for a misaligned address.
static void emit_quick_test(const struct check_target *target, const struct access_group *group,
                            const struct scratch *scratch) {
  struct emitter *emitter = target->emitter;
  const struct checked_access *first = group->members[0];
  unsigned byte = scratch->pairs[0];
  unsigned region = tests_with_one_register(target, group) ? byte : byte + 1;
  struct predicate is_unknown = if_set(scratch->flag);

  unsigned pointer = emit_pointer(emitter, first->side.address, scratch);
  emit_shift_right_wide(emitter, region, pointer, pointer + 1, immediate(REGION_SHIFT));
  struct predicate is_misaligned = NEVER;
  if (first->bytes > 1) {
    unsigned low = pointer;
    if (has_misaligned_offsets(group)) {
      emit_add(emitter, byte, pointer, immediate((uint32_t)group->lowest_offset));
      low = byte;
    }
    emit_test_bits_or(emitter, scratch->flag, low, immediate(first->bytes - 1), NEVER);
    is_misaligned = if_set(scratch->flag);
  }
  if (regions_in(group->lowest_offset))
    emit_add(emitter, region, region, immediate((uint32_t)regions_in(group->lowest_offset)));
  emit_subtract(emitter, region, region, state_word(target, STATE_SUMMARY_FIRST));
  emit_compare_or(emitter, scratch->flag, region, COMPARE_AT_LEAST, state_word(target, STATE_SUMMARY_COUNT),
                  is_misaligned);
  emit_load_of_summary(target, byte, region, negation_of(is_unknown));

  uint32_t needed = summary_needed_by(group);
  if (predicate_is_always_true(group->guard) && !is_plain_write(first)) {
    emit_compare_or(emitter, scratch->flag, byte, COMPARE_LESS, immediate(needed), is_unknown);
    return;
  }
  emit_select(emitter, byte, byte, immediate(SUMMARY_UNKNOWN), negation_of(is_unknown));
  emit_compare_and(emitter, scratch->flag, byte, COMPARE_LESS, immediate(needed), group->guard);
}

// `table` is STATE_TABLE, whose pages tracing may close, or STATE_TRUE_TABLE.
static void emit_load_of_page_entry(const struct check_target *target, unsigned table, unsigned entry,
                                    unsigned address, struct predicate guard) {
  struct emitter *emitter = target->emitter;
  emit_shift_right_wide(emitter, entry, address, address + 1, immediate(PAGE_SHIFT));
  emit_move(emitter, entry + 1, immediate(ENTRY_SIZE));
  emit_and(emitter, entry, entry, state_word(target, STATE_INDEX_MASK));
  emit_multiply_add_wide(emitter, entry, entry, entry + 1, state_word(target, table));
  emitter_guard_next(emitter, guard);
  emit_load_global(emitter, entry, ENTRY_SIZE, entry, 0, MAY_BE_CACHED);
}

// Turns an address's upper half into the tag that its page's entry has.
static void emit_expected_tag(struct emitter *emitter, unsigned high) {
  emit_shift_right(emitter, high, high, immediate(PAGE_SHIFT + TABLE_BITS - 32));
  emit_add(emitter, high, high, immediate(1));
  emit_shift_left(emitter, high, high, immediate(TAG_SHIFT));
}

// Turns the entry into the address of the shadow's byte or word. It overwrites the address's upper half.
static void emit_place_in_shadow(struct emitter *emitter, unsigned entry, unsigned address, unsigned unit) {
  emit_shift_right(emitter, address + 1, address, immediate(2));
  if (unit > 1) emit_and(emitter, address + 1, address + 1, immediate(0 - unit));
  emit_logic(emitter, entry, entry, immediate(TAG_BITS), address + 1,
             (TABLE_A & ~TABLE_B) | (TABLE_C & TABLE_B));
}

// Puts the access's usable bits, as they lie in their word, in place of the address's lower half.
static void emit_usable_mask(struct emitter *emitter, unsigned address, unsigned bytes) {
  static const uint32_t PATTERNS[] = {[1] = 0x1, [2] = 0x3, [4] = 0xF, [8] = 0x0F0F, [16] = USABLE_BITS};
  unsigned spare = address + 1;
  if (bytes == BYTES_OF_A_SHADOW_WORD) {
    emit_move(emitter, address, immediate(PATTERNS[bytes]));
    return;
  }
  // Each four bytes before the address take eight bits, and each further byte takes one.
  emit_and(emitter, spare, address, immediate(BYTES_OF_A_SHADOW_WORD - BYTES_OF_A_SHADOW_BYTE));
  emit_and(emitter, address, address, immediate(BYTES_OF_A_SHADOW_WORD - 1));
  emit_add(emitter, spare, spare, in_register(address));
  emit_move(emitter, address, immediate(PATTERNS[bytes]));
  emit_shift_left(emitter, address, address, in_register(spare));
}

static int32_t offset_in_shadow(const struct access_group *group, size_t member) {
  return (group->members[member]->side.address.offset - group->lowest_offset) / BYTES_OF_A_SHADOW_BYTE;
}

// Sets the flag in the threads whose neighbours write the other parts of the same four bytes. A lane that is
// not running could seem to, which would only mark too much.
static void emit_search_for_neighbours(struct emitter *emitter, const struct access_group *group,
                                       unsigned address, unsigned flag) {
  unsigned bytes = group->members[0]->bytes;
  unsigned theirs = address + 1;
  struct predicate is_alone = NEVER;
  for (unsigned lane_bits = 1; lane_bits * bytes < BYTES_OF_A_SHADOW_BYTE; lane_bits++) {
    unsigned offered = address;
    if (!predicate_is_always_true(group->guard)) {
      offered = theirs;
      emit_select(emitter, offered, address, immediate(UINT32_MAX), group->guard);
    }
    emit_read_neighbour(emitter, theirs, offered, lane_bits);
    emit_test_logic_or(emitter, flag, theirs, immediate(lane_bits * bytes), address,
                       TABLE_A ^ TABLE_B ^ TABLE_C, is_alone);
    is_alone = if_set(flag);
  }
  emit_predicate_logic(emitter, flag, is_alone, group->guard, ALWAYS, ~TABLE_A & TABLE_B);
}

// A narrow store shares its byte of the shadow. Atomic marks are slow where a warp's lanes meet in one word,
// so they are left to the threads whose neighbours do not complete that byte.
static void emit_marks(struct emitter *emitter, const struct access_group *group, unsigned shadow,
                       unsigned address, unsigned flag) {
  unsigned bytes = group->members[0]->bytes;
  bool is_narrow = bytes < BYTES_OF_A_SHADOW_BYTE;
  unsigned marks = address + 1;
  emit_place_in_shadow(emitter, shadow, address, 1);
  if (is_narrow) emit_search_for_neighbours(emitter, group, address, flag);
  emit_move(emitter, marks, immediate(USABLE_BITS | WRITTEN_BITS));
  for (size_t i = 0; i < group->count; i++) {
    emitter_guard_next(emitter, is_narrow ? if_set(flag) : group->guard);
    emit_store_global(emitter, shadow, offset_in_shadow(group, i), marks,
                      is_narrow ? 1 : bytes / BYTES_OF_A_SHADOW_BYTE);
  }
  if (!is_narrow) return;

  emit_predicate_logic(emitter, flag, if_set(flag), group->guard, ALWAYS, ~TABLE_A & TABLE_B);
  emit_and(emitter, shadow, shadow, immediate(0U - WORD_BYTES));
  emit_usable_mask(emitter, address, bytes);
  emit_shift_left(emitter, address, address, immediate(WRITTEN_SHIFT));
  for (size_t i = 0; i < group->count; i++) {
    emitter_guard_next(emitter, if_set(flag));
    emit_or_global(emitter, shadow, offset_in_shadow(group, i), address);
  }
}

// Sets the flag too if some members lie in the next page, whose shadow is elsewhere.
static void emit_page_test(struct emitter *emitter, const struct access_group *group, unsigned address,
                           unsigned spare, unsigned flag) {
  uint32_t span = (uint32_t)(group->highest_offset - group->lowest_offset);
  if (!span) return;
  emit_and(emitter, spare, address, immediate(PAGE_OFFSET_BITS));
  emit_compare_or(emitter, flag, spare, COMPARE_GREATER, immediate(PAGE_OFFSET_BITS - span), if_set(flag));
}

static void emit_lowest_address(struct emitter *emitter, const struct access_group *group, unsigned address,
                                unsigned predicate) {
  struct memory_address lowest = group->members[0]->side.address;
  lowest.offset = group->lowest_offset;
  emit_address(emitter, address, &lowest, predicate);
}

static void emit_branch_if_any_member_fails(struct emitter *emitter, const struct access_group *group,
                                            unsigned flag, struct label failed) {
  if (!predicate_is_always_true(group->guard))
    emit_predicate_logic(emitter, flag, if_set(flag), group->guard, ALWAYS, TABLE_A & TABLE_B);
  emit_branch_if_any(emitter, if_set(flag), flag, failed);
}

// Where the summary says that all is usable, the marks are stored without a look at the shadow.
static void emit_first_writes(const struct check_target *target, const struct access_group *group,
                              const struct scratch *scratch, struct label failed) {
  struct emitter *emitter = target->emitter;
  unsigned entry = scratch->pairs[0];
  unsigned address = scratch->pairs[1];
  struct predicate is_unfit = if_set(scratch->flag);

  emit_lowest_address(emitter, group, address, scratch->flag);
  emit_compare_and(emitter, scratch->flag, entry, COMPARE_LESS, immediate(SUMMARY_USABLE), ALWAYS);
  emit_page_test(emitter, group, address, entry + 1, scratch->flag);
  emit_load_of_page_entry(target, STATE_TABLE, entry, address, negation_of(is_unfit));
  // An entry without a tag may be an old one in the cache, which leads to a shadow that must never change.
  emit_and(emitter, address + 1, entry, immediate(TAG_BITS));
  emit_compare_or(emitter, scratch->flag, address + 1, COMPARE_EQUAL, in_register(RZ), is_unfit);
  emit_branch_if_any_member_fails(emitter, group, scratch->flag, failed);
  emit_marks(emitter, group, entry, address, scratch->flag);
}

// The members' bytes of the shadow must lie at fixed distances. Generic addresses fail mostly for being in
// another space.
static bool has_second_test(const struct access_group *group) {
  const struct checked_access *first = group->members[0];
  if (is_plain_write(first) || is_zero_filling(first) || first->how & HOW_GENERIC) return false;
  for (size_t i = 0; i < group->count; i++)
    if ((group->members[i]->side.address.offset - group->lowest_offset) % BYTES_OF_A_SHADOW_BYTE)
      return false;
  return true;
}

// A small block is never in the summary. This passes the group if the shadow has all its words usable and
// written.
static void emit_second_test(const struct check_target *target, const struct access_group *group,
                             const struct scratch *scratch, struct label failed) {
  struct emitter *emitter = target->emitter;
  unsigned entry = scratch->pairs[0];
  unsigned address = scratch->pairs[1];
  unsigned flag = scratch->flag;
  uint32_t bytes = group->members[0]->bytes;
  emit_lowest_address(emitter, group, address, flag);
  emit_compare_and(emitter, flag, RZ, COMPARE_EQUAL, state_word(target, STATE_INDEX_MASK), ALWAYS);
  if (bytes > 1) emit_test_bits_or(emitter, flag, address, immediate(bytes - 1), if_set(flag));
  emit_page_test(emitter, group, address, entry + 1, flag);
  emit_load_of_page_entry(target, STATE_TABLE, entry, address, negation_of(if_set(flag)));
  emit_expected_tag(emitter, address + 1);
  emit_test_logic_or(emitter, flag, entry, immediate(TAG_BITS), address + 1, (TABLE_A ^ TABLE_C) & TABLE_B,
                     if_set(flag));
  emit_place_in_shadow(emitter, entry, address, 1);

  uint32_t shadow_bytes = bytes < BYTES_OF_A_SHADOW_BYTE ? 1 : bytes / BYTES_OF_A_SHADOW_BYTE;
  for (size_t i = 0; i < group->count; i++) {
    emitter_guard_next(emitter, negation_of(if_set(flag)));
    emit_load_global(emitter, i ? address + 1 : address, shadow_bytes, entry, offset_in_shadow(group, i),
                     MAY_BE_CACHED);
    if (i) emit_and(emitter, address, address, in_register(address + 1));
  }
  uint32_t all_bits = UINT32_MAX >> 8 * (WORD_BYTES - shadow_bytes);
  emit_compare_or(emitter, flag, address, COMPARE_UNEQUAL, immediate(all_bits), if_set(flag));
  emit_branch_if_any_member_fails(emitter, group, flag, failed);
}

static void emit_judged_address(struct emitter *emitter, const struct checked_access *access, unsigned pair,
                                unsigned predicate) {
  emit_address(emitter, pair, &access->side.address, predicate);
  // The address's low bits count the bytes that are left out at the end.
  if (is_zero_filling(access))
    emit_logic(emitter, pair, pair, immediate(access->access.size - 1U), RZ, TABLE_A ^ TABLE_B);
}

// Sets the flag if the entry is that of another page, which shares its place in the table. One with no tag at
// all leads to a shadow that has the right answer.
static void emit_tag_test(struct emitter *emitter, unsigned flag, unsigned entry, unsigned address) {
  unsigned tag = address + 1;
  emit_expected_tag(emitter, tag);
  emit_test_bits_or(emitter, flag, entry, immediate(TAG_BITS), NEVER);
  emit_select(emitter, tag, tag, in_register(entry), if_set(flag));
  emit_test_logic_or(emitter, flag, entry, immediate(TAG_BITS), tag, (TABLE_A ^ TABLE_C) & TABLE_B, NEVER);
}

// Adds to the flag what the shadow's word has against the access, and leaves its written bits in the mask.
static void emit_word_test(struct emitter *emitter, uint32_t how, unsigned flag, unsigned word,
                           unsigned mask) {
  if (how & HOW_PARTLY) {
    emit_and(emitter, mask, mask, in_register(word));
    emit_compare_or(emitter, flag, mask, COMPARE_EQUAL, in_register(RZ), if_set(flag));
  } else {
    emit_test_logic_or(emitter, flag, mask, in_register(word), RZ, TABLE_A & ~TABLE_B, if_set(flag));
  }
  if (!(how & (HOW_USES | HOW_WRITES))) return;
  emit_shift_left(emitter, mask, mask, immediate(WRITTEN_SHIFT));
  if (!(how & HOW_USES)) return;
  emit_and(emitter, word, word, in_register(mask));
  emit_compare_or(emitter, flag, word, COMPARE_EQUAL, in_register(RZ), if_set(flag));
}

// Marks the bytes that are not marked yet, in the threads in which the flag is clear.
static void emit_exact_mark(struct emitter *emitter, unsigned flag, unsigned allowed, unsigned shadow,
                            unsigned word, unsigned mask) {
  emit_logic(emitter, mask, mask, in_register(word), RZ, TABLE_A & ~TABLE_B);
  emit_select(emitter, mask, mask, immediate(0), negation_of(if_set(flag)));
  emit_select(emitter, word, RZ, immediate(1), negation_of(if_set(flag))); // keeps the flag
  emit_compare_and(emitter, flag, mask, COMPARE_UNEQUAL, in_register(RZ), if_set(allowed));
  emitter_guard_next(emitter, if_set(flag));
  emit_or_global(emitter, shadow, 0, mask);
  emit_compare_and(emitter, flag, word, COMPARE_UNEQUAL, in_register(RZ), ALWAYS);
}

// Leaves the flag set in the threads that the shadow does not pass. Other threads may have it too.
static void emit_shadow_test(const struct check_target *target, const struct checked_access *access,
                             const struct scratch *scratch, unsigned allowed, enum freshness freshness) {
  struct emitter *emitter = target->emitter;
  unsigned entry = scratch->pairs[0];
  unsigned address = scratch->pairs[1];
  emit_judged_address(emitter, access, address, scratch->flag);
  emit_load_of_page_entry(target, STATE_TABLE, entry, address, if_set(allowed));
  emit_tag_test(emitter, scratch->flag, entry, address);
  if (access->bytes > 1)
    emit_test_bits_or(emitter, scratch->flag, address, immediate(access->bytes - 1), if_set(scratch->flag));
  emit_place_in_shadow(emitter, entry, address, WORD_BYTES);
  emit_usable_mask(emitter, address, access->bytes);

  unsigned mask = address;
  unsigned word = address + 1;
  emitter_guard_next(emitter, if_set(allowed));
  emit_load_global(emitter, word, WORD_BYTES, entry, 0, freshness);
  emit_word_test(emitter, access->how, scratch->flag, word, mask);
  if (access->how & HOW_WRITES) emit_exact_mark(emitter, scratch->flag, allowed, entry, word, mask);
}

// No routine confirms this, so the shadow is read past the cache, and through the true table.
void emit_branch_unless_any_unwritten(const struct check_target *target, const struct checked_access *load,
                                      const struct scratch *scratch, unsigned allowed, struct label none) {
  struct emitter *emitter = target->emitter;
  unsigned flag = scratch->flag;
  unsigned entry = scratch->pairs[0];
  unsigned address = scratch->pairs[1];
  emit_compare_and(emitter, flag, RZ, COMPARE_UNEQUAL, state_word(target, STATE_INDEX_MASK), if_set(allowed));
  emit_branch_if_none(emitter, if_set(flag), flag, none);
  emit_judged_address(emitter, load, address, flag);
  emit_load_of_page_entry(target, STATE_TRUE_TABLE, entry, address, if_set(allowed));
  emit_tag_test(emitter, flag, entry, address);
  emit_place_in_shadow(emitter, entry, address, WORD_BYTES);
  emit_usable_mask(emitter, address, load->bytes);

  unsigned mask = address;
  unsigned word = address + 1;
  emitter_guard_next(emitter, if_set(allowed));
  emit_load_global(emitter, word, WORD_BYTES, entry, 0, FRESH);
  emit_test_logic_or(emitter, flag, mask, in_register(word), RZ, TABLE_A & ~TABLE_B, if_set(flag));
  emit_shift_left(emitter, mask, mask, immediate(WRITTEN_SHIFT));
  emit_test_bits_or(emitter, flag, mask, in_register(word), if_set(flag));
  emit_predicate_logic(emitter, flag, if_set(flag), if_set(allowed), ALWAYS, ~TABLE_A & TABLE_B);
  unsigned is_unwritten = entry;
  emit_select(emitter, is_unwritten, RZ, immediate(1), negation_of(if_set(flag)));
  emit_branch_if_none(emitter, if_set(flag), flag, none);
  emit_compare_and(emitter, flag, is_unwritten, COMPARE_UNEQUAL, in_register(RZ), ALWAYS);
}

// Otherwise the first scratch register is other than 0 in the threads that it does not pass.
static void emit_branch_if_shadow_passes(const struct check_target *target,
                                         const struct checked_access *access, const struct scratch *scratch,
                                         unsigned allowed, enum freshness freshness, struct label passed) {
  struct emitter *emitter = target->emitter;
  unsigned flag = scratch->flag;
  emit_shadow_test(target, access, scratch, allowed, freshness);
  if (access->how & HOW_GENERIC) emit_other_spaces_test(target, access, scratch);
  emit_predicate_logic(emitter, flag, if_set(flag), if_set(allowed), ALWAYS, TABLE_A & TABLE_B);
  emit_select(emitter, scratch->pairs[0], RZ, immediate(1), negation_of(if_set(flag)));
  emit_branch_if_none(emitter, if_set(flag), flag, passed);
}

static void emit_verdict(const struct check_target *target, const struct checked_access *access,
                         const struct scratch *scratch, unsigned allowed) {
  struct emitter *emitter = target->emitter;
  unsigned flag = scratch->flag;
  struct label done = emitter_new_label(emitter);
  // Until the host has filled in the state, there is no table.
  emit_compare_and(emitter, flag, RZ, COMPARE_UNEQUAL, state_word(target, STATE_INDEX_MASK), if_set(allowed));
  emit_branch_if_none(emitter, if_set(flag), flag, done);

  emit_branch_if_shadow_passes(target, access, scratch, allowed, MAY_BE_CACHED, done);
  // What other processors write during the kernel is read past the cache, which may not have its mark either.
  bool is_shared_with_others = access->access.is_strong || access->side.operation == MEMORY_ATOMIC;
  if (is_shared_with_others && access->how & HOW_USES)
    emit_branch_if_shadow_passes(target, access, scratch, allowed, FRESH, done);

  unsigned doubt = scratch->pairs[0];
  emit_judged_address(emitter, access, scratch->pairs[1], flag);
  emit_compare_and(emitter, flag, doubt, COMPARE_UNEQUAL, in_register(RZ), ALWAYS);
  routine_calls_check(target->calls, &(struct routine_check){.site = access->site,
                                                             .how = access->how,
                                                             .bytes = access->bytes,
                                                             .address = scratch->pairs[1],
                                                             .scratch = scratch->pairs[0],
                                                             .predicate = flag});
  emit_predicate_logic(emitter, allowed, if_set(allowed), if_set(flag), ALWAYS, TABLE_A & ~TABLE_B);
  emitter_place_label(emitter, done);
}

const struct access_checker global_checker = {
    .describe = describe,
    .emit_quick_test = emit_quick_test,
    .tests_with_one_register = tests_with_one_register,
    .may_join = may_join,
    .emit_first_writes = emit_first_writes,
    .has_second_test = has_second_test,
    .emit_second_test = emit_second_test,
    .emit_verdict = emit_verdict,
};
