#include "inject/kernels/machine/patch/groups.h"

#include "inject/kernels/machine/patch/global_checks.h"

#include <stdlib.h>

// Instructions between two sites are moved, rather than two more branches taken, up to this many.
enum { MOST_INSTRUCTIONS_BETWEEN = 100 };
enum { MOST_OPEN_GROUPS = 32 };

// A group that later sites may still join.
struct open_group {
  size_t number;
  struct register_set address_registers;
  bool has_stale_guard; // its predicate has been written since the test
};

struct grouper {
  const struct code *code;
  const site_list *sites;
  struct grouping *grouping;
  struct open_group open[MOST_OPEN_GROUPS];
  size_t open_count;
};

void add_address_registers(struct register_set *set, const struct memory_address *address) {
  if (address->base != RZ) {
    register_set_add(set, FILE_GENERAL, address->base);
    if (address->base_is_pair) register_set_add(set, FILE_GENERAL, address->base + 1U);
  }
  if (address->uniform != URZ) {
    register_set_add(set, FILE_UNIFORM, address->uniform);
    if (address->is_wide) register_set_add(set, FILE_UNIFORM, address->uniform + 1U);
  }
}

void add_predicate(struct register_set *set, struct predicate predicate) {
  if (predicate.number != PT) register_set_add(set, predicate_file(predicate), predicate.number);
}

// Besides those that depend on their place, the ones that the driver may want to find stay where they are.
static bool can_be_moved(const struct instruction *instruction, uint16_t notes) {
  uint16_t harmless =
      note_of_mark(MARK_UNUSED_LOAD_BYTES) | note_of_mark(MARK_NARROW_ATOMIC) | note_of_mark(MARK_SPILL);
  uint16_t fixing_traits = TRAIT_HAS_TARGET | TRAIT_POSITION_DEPENDENT | TRAIT_SYNCHRONISES;
  // Warps may meet at a block's barrier in different copies of it.
  if (instruction->mnemonic == OP_BAR) fixing_traits &= ~TRAIT_SYNCHRONISES;
  if (instruction->control != CONTROL_NEXT || instruction->traits & fixing_traits) return false;
  return instruction->mnemonic != OP_USETMAXREG && !(notes & ~harmless);
}

static bool can_share_run(const struct code *code, const uint16_t *notes, uint32_t earlier, uint32_t later) {
  if (code->block_of[earlier] != code->block_of[later] || later - earlier > MOST_INSTRUCTIONS_BETWEEN)
    return false;
  for (uint32_t index = earlier + 1; index < later; index++)
    if (!can_be_moved(&code->instructions[index], notes[index])) return false;
  return true;
}

static bool are_same_predicate(struct predicate a, struct predicate b) {
  return a.number == b.number && a.is_negated == b.is_negated && a.is_uniform == b.is_uniform;
}

// A predicate that holds wherever the access is made.
static struct predicate guard_of(const struct checked_access *access) {
  struct predicate guard = access->instruction->guard;
  if (access->is_first_side && !predicate_is_always_true(access->access.condition))
    guard = access->access.condition;
  return guard.is_uniform ? ALWAYS : guard;
}

static bool differ_only_in_offset(const struct checked_access *first, const struct checked_access *other) {
  const struct memory_address *a = &first->side.address;
  const struct memory_address *b = &other->side.address;
  bool has_same_registers = a->base == b->base && a->base_is_pair == b->base_is_pair &&
                            a->base_is_signed == b->base_is_signed && a->scale == b->scale &&
                            a->uniform == b->uniform && a->is_wide == b->is_wide;
  uint32_t differences =
      (first->how ^ other->how) & ~(uint32_t)(HOW_USES | HOW_WRITES | HOW_PARTLY | HOW_FOLLOWED);
  return has_same_registers && !differences && first->bytes == other->bytes &&
         (b->offset - a->offset) % (int32_t)first->bytes == 0;
}

static bool try_to_join(const struct grouper *grouper, const struct open_group *open, size_t number) {
  struct group *group = &grouper->grouping->groups.items[open->number];
  const struct site *first = &grouper->sites->items[group->first_site];
  const struct site *site = &grouper->sites->items[number];
  if (site->checker != first->checker || !differ_only_in_offset(&first->checked, &site->checked))
    return false;
  if (site->checker->may_join && !site->checker->may_join(&first->checked, &site->checked)) return false;

  // A guard keeps a wrong address from mattering, so a test that overlooks it may fail for nothing. That is
  // rare for the summary, which covers whole regions. Marks must follow their guards exactly.
  struct access_group *accesses = &group->accesses;
  bool has_same_guard =
      !open->has_stale_guard && are_same_predicate(accesses->guard, guard_of(&site->checked));
  if (!has_same_guard) {
    if (site->checker != &global_checker || is_plain_write(&first->checked)) return false;
    accesses->guard = ALWAYS;
  }
  int32_t offset = site->checked.side.address.offset;
  if (offset < accesses->lowest_offset) accesses->lowest_offset = offset;
  if (offset > accesses->highest_offset) accesses->highest_offset = offset;
  accesses->count++;
  group->last_site = number;
  grouper->grouping->group_of[number] = open->number;
  return true;
}

static void add_site(struct grouper *grouper, size_t number) {
  for (size_t i = 0; i < grouper->open_count; i++)
    if (try_to_join(grouper, &grouper->open[i], number)) return;
  const struct site *site = &grouper->sites->items[number];
  int32_t offset = site->checked.side.address.offset;
  struct grouping *grouping = grouper->grouping;
  grouping->group_of[number] = grouping->groups.count;
  *LIST_ADD(grouping->groups) = (struct group){
      .accesses = {.count = 1,
                   .lowest_offset = offset,
                   .highest_offset = offset,
                   .guard = guard_of(&site->checked)},
      .first_site = number,
      .last_site = number,
  };
  if (!site->checker->emit_quick_test || grouper->open_count == MOST_OPEN_GROUPS) return;
  struct open_group *open = &grouper->open[grouper->open_count++];
  *open = (struct open_group){.number = grouping->group_of[number]};
  add_address_registers(&open->address_registers, &site->checked.side.address);
}

static void pass_instruction(struct grouper *grouper, uint32_t index) {
  struct register_set writes = instruction_writes(&grouper->code->instructions[index]);
  size_t kept = 0;
  for (size_t i = 0; i < grouper->open_count; i++) {
    struct open_group *open = &grouper->open[i];
    if (register_sets_overlap(&writes, &open->address_registers)) continue;
    struct predicate guard = grouper->grouping->groups.items[open->number].accesses.guard;
    if (guard.number != PT && register_set_has(&writes, FILE_PREDICATE, guard.number))
      open->has_stale_guard = true;
    grouper->open[kept++] = *open;
  }
  grouper->open_count = kept;
}

static void group_run(struct grouper *grouper, struct run run) {
  grouper->open_count = 0;
  uint32_t passed = grouper->sites->items[run.first_site].index;
  for (size_t number = run.first_site; number < run.end_site; number++) {
    for (; passed < grouper->sites->items[number].index; passed++) pass_instruction(grouper, passed);
    add_site(grouper, number);
  }
}

static void list_members(struct grouping *grouping, const site_list *sites) {
  size_t *next_place = memory_zeroed((grouping->groups.count + 1) * sizeof *next_place);
  size_t place = 0;
  for (size_t number = 0; number < grouping->groups.count; number++) {
    struct access_group *accesses = &grouping->groups.items[number].accesses;
    accesses->members = &grouping->members[place];
    next_place[number] = place;
    place += accesses->count;
  }
  for (size_t number = 0; number < sites->count; number++)
    grouping->members[next_place[grouping->group_of[number]]++] = &sites->items[number].checked;
  free(next_place);
}

struct grouping grouping_make(const struct code *code, const uint16_t *notes, const site_list *sites) {
  struct grouping grouping = {
      .group_of = memory_zeroed((sites->count + 1) * sizeof *grouping.group_of),
      .members = memory_zeroed((sites->count + 1) * sizeof(const struct checked_access *)),
  };
  struct grouper grouper = {.code = code, .sites = sites, .grouping = &grouping};
  for (size_t first = 0; first < sites->count;) {
    size_t end = first + 1;
    while (end < sites->count &&
           can_share_run(code, notes, sites->items[end - 1].index, sites->items[end].index))
      end++;
    *LIST_ADD(grouping.runs) = (struct run){first, end};
    group_run(&grouper, (struct run){first, end});
    first = end;
  }
  list_members(&grouping, sites);
  return grouping;
}

void grouping_free(struct grouping *grouping) {
  free(grouping->runs.items);
  free(grouping->groups.items);
  free(grouping->group_of);
  free(grouping->members);
}
