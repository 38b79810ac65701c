#include "inject/kernels/machine/patch/trampolines.h"

#include "inject/kernels/machine/patch/early_tests.h"
#include "inject/kernels/machine/patch/global_checks.h"
#include "inject/kernels/machine/patch/unwritten_copies.h"

#include <stdlib.h>

// Sites whose groups overlap. Once a test has failed, the exact copy runs until the last of them, since a
// group's later members rely on a test that may have been skipped.
struct stretch {
  size_t first_site, end_site;
  size_t group_count;
  bool has_copied_values;  // see unwritten_copies.h
  struct label resumption; // in the quick copy
};

// What follows a failed quick test before the exact copy: the marking of first writes, a second test, or
// restoring registers.
struct detour {
  const struct group *group;
  struct loan loan;
  struct label start, passed, repaid;
};

struct builder {
  struct trampoline_plan plan;
  struct emitter *emitter;
  struct label *exact_labels; // by site
  uint32_t *test_indexes;     // likewise
  LIST(struct stretch) stretches;
  LIST(struct detour) detours;
  instruction_copies copies;
};

static const struct site *site_at(const struct builder *builder, size_t number) {
  return &builder->plan.sites->items[number];
}

static const struct group *group_of(const struct builder *builder, size_t site) {
  const struct grouping *grouping = builder->plan.grouping;
  return &grouping->groups.items[grouping->group_of[site]];
}

// The end of the sites of the same instruction.
static size_t end_of_sides(const struct builder *builder, size_t first) {
  size_t end = first + 1;
  while (end < builder->plan.sites->count && site_at(builder, end)->index == site_at(builder, first)->index)
    end++;
  return end;
}

static void emit_copy(struct builder *builder, uint32_t index, encoding bits) {
  emit_program(builder->emitter, &builder->plan.code->instructions[index], bits);
  if (!builder->plan.notes[index]) return;
  *LIST_ADD(builder->copies) = (struct instruction_copy){
      index * INSTRUCTION_BYTES, emitter_offset(builder->emitter) - INSTRUCTION_BYTES};
}

static void emit_copies(struct builder *builder, uint32_t first, uint32_t end) {
  for (uint32_t index = first; index < end; index++)
    emit_copy(builder, index, builder->plan.code->instructions[index].bits);
}

// Marks follow the group's guard, which leaves out a uniform one.
static bool marks_first_writes(const struct site *site) {
  return site->checker->emit_first_writes && is_plain_write(&site->checked) &&
         !site->checked.instruction->guard.is_uniform;
}

static bool has_second_test(const struct site *site, const struct group *group) {
  return site->checker->has_second_test && site->checker->has_second_test(&group->accesses);
}

static struct loan loan_for_group(const struct builder *builder, const struct group *group,
                                  enum loan_size size) {
  struct register_set needed = {0};
  add_address_registers(&needed, &site_at(builder, group->first_site)->checked.side.address);
  add_predicate(&needed, group->accesses.guard);
  return loan_begin(builder->plan.lender, builder->test_indexes[group->first_site], &needed, size);
}

static void emit_group_test(struct builder *builder, const struct group *group, struct label exact) {
  struct emitter *emitter = builder->emitter;
  const struct site *site = site_at(builder, group->first_site);
  if (!site->checker->emit_quick_test) {
    emit_branch(emitter, ALWAYS, exact);
    return;
  }
  bool needs_one = site->checker->tests_with_one_register &&
                   site->checker->tests_with_one_register(builder->plan.target, &group->accesses);
  struct loan loan = loan_for_group(builder, group, needs_one ? LOAN_OF_REGISTER : LOAN_OF_PAIR);
  site->checker->emit_quick_test(builder->plan.target, &group->accesses, &loan.scratch);
  struct predicate has_failed = if_set(loan.scratch.flag);
  if (!loan_has_debts(&loan) && !marks_first_writes(site) && !has_second_test(site, group)) {
    emit_branch_if_any(emitter, has_failed, loan.scratch.flag, exact);
    return;
  }
  struct detour *detour = LIST_ADD(builder->detours);
  *detour = (struct detour){group, loan, emitter_new_label(emitter), emitter_new_label(emitter),
                            emitter_new_label(emitter)};
  emit_branch_if_any(emitter, has_failed, loan.scratch.flag, detour->start);
  emitter_place_label(emitter, detour->passed);
  loan_repay(builder->plan.lender, &loan);
  if (has_second_test(site, group)) emitter_place_label(emitter, detour->repaid);
}

// It falls through if the test fails.
static void emit_second_test(struct builder *builder, const struct detour *detour) {
  struct emitter *emitter = builder->emitter;
  struct label failed = emitter_new_label(emitter);
  struct loan loan = loan_for_group(builder, detour->group, LOAN_OF_PAIR);
  loan_add_second_pair(builder->plan.lender, &loan);
  site_at(builder, detour->group->first_site)
      ->checker->emit_second_test(builder->plan.target, &detour->group->accesses, &loan.scratch, failed);
  loan_repay(builder->plan.lender, &loan);
  emit_branch(emitter, ALWAYS, detour->repaid);
  emitter_place_label(emitter, failed);
  loan_repay(builder->plan.lender, &loan);
}

static void emit_detour(struct builder *builder, struct detour *detour) {
  struct emitter *emitter = builder->emitter;
  struct lender *lender = builder->plan.lender;
  const struct site *site = site_at(builder, detour->group->first_site);
  emitter_place_label(emitter, detour->start);
  loan_resume(lender, &detour->loan);
  if (marks_first_writes(site)) {
    struct label failed = emitter_new_label(emitter);
    loan_add_second_pair(lender, &detour->loan);
    site->checker->emit_first_writes(builder->plan.target, &detour->group->accesses, &detour->loan.scratch,
                                     failed);
    loan_repay_second_pair(lender, &detour->loan);
    emit_branch(emitter, ALWAYS, detour->passed);
    emitter_place_label(emitter, failed);
  }
  loan_repay(lender, &detour->loan);
  if (has_second_test(site, detour->group)) emit_second_test(builder, detour);
  emit_branch(emitter, ALWAYS, builder->exact_labels[detour->group->first_site]);
}

// The stretch that begins at this site.
static struct stretch find_stretch(const struct builder *builder, size_t first, struct run run) {
  struct stretch stretch = {.first_site = first, .end_site = first + 1};
  for (size_t site = first; site < stretch.end_site; site++) {
    const struct group *group = group_of(builder, site);
    size_t end = end_of_sides(builder, group->last_site);
    if (end > stretch.end_site) stretch.end_site = end;
    if (group->first_site == site) stretch.group_count++;
    struct copying_stores stores = unwritten_copies_from(builder->plan.sites, site, run.end_site);
    if (stores.end_site > stretch.end_site) stretch.end_site = stores.end_site;
    stretch.has_copied_values |= stores.bits != 0;
  }
  return stretch;
}

// `next` is the index of the first instruction that has not been copied.
static void emit_quick_stretch(struct builder *builder, struct stretch *stretch, uint32_t *next) {
  for (size_t first = stretch->first_site; first < stretch->end_site; first = end_of_sides(builder, first)) {
    emit_copies(builder, *next, builder->test_indexes[first]);
    struct label exact = emitter_new_label(builder->emitter);
    for (size_t site = first; site < end_of_sides(builder, first); site++) {
      builder->exact_labels[site] = exact;
      if (group_of(builder, site)->first_site == site)
        emit_group_test(builder, group_of(builder, site), exact);
    }
    *next = site_at(builder, first)->index + 1;
    emit_copies(builder, builder->test_indexes[first], *next);
  }
}

static bool has_global_site(const struct builder *builder, struct run run) {
  for (size_t site = run.first_site; site < run.end_site; site++)
    if (site_at(builder, site)->checker == &global_checker) return true;
  return false;
}

static void emit_quick_copy(struct builder *builder, struct run run) {
  struct emitter *emitter = builder->emitter;
  uint32_t next = site_at(builder, run.first_site)->index;
  for (size_t site = run.first_site; site < run.end_site; site++)
    builder->test_indexes[site] = test_index_of(builder->plan.code, builder->plan.sites, run, site);
  struct label start = emitter_new_label(emitter);
  emitter_place_label(emitter, start);
  emitter_divert(emitter, next, start);
  if (has_global_site(builder, run)) emit_summary_address(builder->plan.target);
  for (size_t first = run.first_site; first < run.end_site;) {
    struct stretch stretch = find_stretch(builder, first, run);
    emit_quick_stretch(builder, &stretch, &next);
    first = stretch.end_site;
    if (first == run.end_site) {
      stretch.resumption = emitter_label_at(emitter, next * INSTRUCTION_BYTES);
      emit_branch(emitter, ALWAYS, stretch.resumption);
    } else {
      stretch.resumption = emitter_new_label(emitter);
      emitter_place_label(emitter, stretch.resumption);
    }
    *LIST_ADD(builder->stretches) = stretch;
  }
}

// Another group's failure should not cost this access its look at the shadow, so it gets a quick test of its
// own first.
static void emit_test_then_verdict(const struct builder *builder, const struct stretch *stretch,
                                   size_t number, const struct loan *loan) {
  struct emitter *emitter = builder->emitter;
  const struct site *site = site_at(builder, number);
  struct label done = emitter_new_label(emitter);
  if (stretch->group_count > 1 && site->checker == &global_checker) {
    const struct checked_access *member = &site->checked;
    int32_t offset = member->side.address.offset;
    struct access_group alone = {&member, 1, offset, offset, if_set(loan->second_predicate)};
    site->checker->emit_quick_test(builder->plan.target, &alone, &loan->scratch);
    emit_branch_if_none(emitter, if_set(loan->scratch.flag), loan->scratch.flag, done);
  }
  site->checker->emit_verdict(builder->plan.target, &site->checked, &loan->scratch, loan->second_predicate);
  struct copying_stores stores = unwritten_copies_from(builder->plan.sites, number, stretch->end_site);
  if (stores.bits) emit_search_for_unwritten_source(builder->plan.target, site, loan, stores);
  emitter_place_label(emitter, done);
}

static void emit_verdicts(const struct builder *builder, const struct stretch *stretch, size_t first,
                          const struct loan *loan) {
  struct emitter *emitter = builder->emitter;
  struct predicate guard = site_at(builder, first)->checked.instruction->guard;
  struct predicate allowed = if_set(loan->second_predicate);
  emit_set_predicate(emitter, allowed.number, guard);
  for (size_t number = first; number < end_of_sides(builder, first); number++) {
    const struct site *site = site_at(builder, number);
    struct predicate condition = site->checked.is_first_side ? site->checked.access.condition : ALWAYS;
    bool has_condition = !predicate_is_always_true(condition);
    if (has_condition)
      emit_predicate_logic(emitter, allowed.number, allowed, ALWAYS, condition, TABLE_A & TABLE_C);
    bool is_copy = site->sites_since_source && number - site->sites_since_source >= stretch->first_site;
    if (is_copy) emit_verdict_on_unwritten_copies(builder->plan.target, site, loan);
    emit_test_then_verdict(builder, stretch, number, loan);
    if (is_copy) emit_return_of_unwritten_copies(builder->plan.target, site, loan);
    if (has_condition)
      emit_predicate_logic(emitter, allowed.number, allowed, guard, condition,
                           TABLE_A | (TABLE_B & ~TABLE_C));
  }
}

// A dropped load gives zeros. They are put in place first, which is harmless even if they overwrite the
// address, since those threads will not use it.
static void emit_zeros_for_dropped(struct emitter *emitter, const struct checked_access *access,
                                   const struct loan *loan) {
  const struct instruction *instruction = access->instruction;
  bool has_flag = false;
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role != ROLE_RESULT || operand->file != FILE_GENERAL) continue;
    if (!has_flag)
      emit_predicate_logic(emitter, loan->scratch.flag, if_set(loan->second_predicate), ALWAYS,
                           instruction->guard, ~TABLE_A & TABLE_C);
    has_flag = true;
    for (unsigned n = 0; n < operand->count; n++) {
      emitter_guard_next(emitter, if_set(loan->scratch.flag));
      emit_move(emitter, operand->first + n, in_register(RZ));
    }
  }
}

static void emit_access_where_allowed(struct builder *builder, const struct site *site,
                                      const struct loan *loan) {
  struct emitter *emitter = builder->emitter;
  const struct instruction *instruction = site->checked.instruction;
  emit_zeros_for_dropped(emitter, &site->checked, loan);
  if (!(instruction->traits & TRAIT_UNIFORM)) {
    emit_copy(builder, site->index,
              encoding_with_field(instruction->bits, BIT_GUARD, 4, loan->second_predicate));
    return;
  }
  struct label dropped = emitter_new_label(emitter);
  emit_branch_if_none(emitter, if_set(loan->second_predicate), loan->scratch.flag, dropped);
  emit_copy(builder, site->index, instruction->bits);
  emitter_place_label(emitter, dropped);
}

static void emit_exact_access(struct builder *builder, const struct stretch *stretch, size_t first) {
  const struct site *site = site_at(builder, first);
  const struct instruction *instruction = site->checked.instruction;
  struct register_set named = instruction_reads(instruction);
  struct register_set results = instruction_writes(instruction);
  register_set_add_all(&named, &results);
  emitter_wait_for(builder->emitter, schedule_of(instruction->bits).wait_mask);
  struct loan loan = loan_begin(builder->plan.lender, site->index, &named, LOAN_OF_PAIR_AND_SECOND_PREDICATE);
  loan_add_second_pair(builder->plan.lender, &loan);
  if (stretch->has_copied_values) lender_wait_for_stack_pointer(builder->plan.lender, site->index);
  emit_verdicts(builder, stretch, first, &loan);
  emit_access_where_allowed(builder, site, &loan);
  loan_repay(builder->plan.lender, &loan);
}

// Where a failed quick test leads. Threads that are on the exact way already keep what they know of copies.
static void emit_way_in(const struct builder *builder, const struct stretch *stretch, size_t site) {
  struct emitter *emitter = builder->emitter;
  if (!stretch->has_copied_values) {
    emitter_place_label(emitter, builder->exact_labels[site]);
    return;
  }
  struct label access = emitter_new_label(emitter);
  if (site != stretch->first_site) emit_branch(emitter, ALWAYS, access);
  emitter_place_label(emitter, builder->exact_labels[site]);
  emit_no_unwritten_copies(builder->plan.lender, builder->test_indexes[site]);
  emitter_place_label(emitter, access);
}

static void emit_exact_copy(struct builder *builder, const struct stretch *stretch) {
  uint32_t next = builder->test_indexes[stretch->first_site];
  for (size_t first = stretch->first_site; first < stretch->end_site; first = end_of_sides(builder, first)) {
    uint32_t index = site_at(builder, first)->index;
    emit_copies(builder, next, builder->test_indexes[first]);
    emit_way_in(builder, stretch, first);
    emit_copies(builder, builder->test_indexes[first], index);
    emit_exact_access(builder, stretch, first);
    next = index + 1;
  }
  emit_branch(builder->emitter, ALWAYS, stretch->resumption);
}

instruction_copies trampolines_emit(const struct trampoline_plan *plan) {
  struct builder builder = {
      .plan = *plan,
      .emitter = plan->target->emitter,
      .exact_labels = memory_zeroed((plan->sites->count + 1) * sizeof *builder.exact_labels),
      .test_indexes = memory_zeroed((plan->sites->count + 1) * sizeof *builder.test_indexes),
  };
  LIST_EACH (run, plan->grouping->runs) emit_quick_copy(&builder, *run);
  LIST_EACH (detour, builder.detours) emit_detour(&builder, detour);
  LIST_EACH (stretch, builder.stretches) emit_exact_copy(&builder, stretch);
  free(builder.exact_labels);
  free(builder.test_indexes);
  free(builder.stretches.items);
  free(builder.detours.items);
  return builder.copies;
}
