#include "inject/kernels/machine/ranges/knowledge.h"

#include "inject/kernels/machine/ranges/results.h"

static const struct interval ANY_THREAD = {0, INT32_MAX};
static const struct predicate NO_GUARD = {.number = PT};

static struct known_value unguarded(struct estimate estimate) {
  return (struct known_value){.estimate = estimate, .guard = NO_GUARD};
}

static bool are_same_guard(struct predicate a, struct predicate b) {
  return a.number == b.number && a.is_negated == b.is_negated && a.is_uniform == b.is_uniform;
}

void knowledge_reset(struct knowledge *knowledge, uint32_t most_threads) {
  knowledge->threads = (struct interval){0, most_threads - 1};
  struct known_value anything = unguarded(estimate_of_anything());
  for (unsigned slot = 0; slot < FIRST_PREDICATE_SLOT; slot++) knowledge->values[slot] = anything;
  for (unsigned number = 0; number < PT; number++)
    knowledge->predicates[number] = (struct known_predicate){{ANY_THREAD, ANY_THREAD}};
}

struct interval knowledge_threads_where(const struct knowledge *knowledge, struct predicate condition) {
  if (predicate_is_never_true(condition)) return (struct interval){1, 0};
  if (condition.number == PT || condition.is_uniform) return knowledge->threads;
  return interval_overlap(knowledge->threads,
                          knowledge->predicates[condition.number].threads[!condition.is_negated]);
}

struct known_value knowledge_read(const struct knowledge *knowledge, enum register_file file, unsigned number,
                                  struct predicate guard) {
  if (number == (file == FILE_UNIFORM ? URZ : RZ)) return unguarded(estimate_of_constant(0));
  struct known_value value = knowledge->values[register_slot(file, number)];
  if (predicate_is_always_true(value.guard) || are_same_guard(value.guard, guard)) return value;
  return unguarded(estimate_of_anything());
}

static void write_value(struct knowledge *knowledge, unsigned slot, struct known_value value,
                        struct predicate guard) {
  struct known_value *old = &knowledge->values[slot];
  value.guard = guard;
  if (!predicate_is_always_true(guard)) {
    struct predicate opposite = guard;
    opposite.is_negated = !guard.is_negated;
    bool is_known_otherwise = predicate_is_always_true(old->guard) || are_same_guard(old->guard, opposite);
    if (is_known_otherwise && estimate_is_bounded(old->estimate))
      value = unguarded(estimate_either(old->estimate, value.estimate, knowledge->threads));
  }
  *old = value;
}

static void write_predicate(struct knowledge *knowledge, enum register_file file, unsigned number,
                            struct known_predicate known) {
  if (file == FILE_PREDICATE) knowledge->predicates[number] = known;
  for (unsigned slot = 0; slot < FIRST_PREDICATE_SLOT; slot++) {
    struct predicate guard = knowledge->values[slot].guard;
    if (guard.number == number && predicate_file(guard) == file)
      knowledge->values[slot] = unguarded(estimate_of_anything());
  }
}

void knowledge_pass(struct knowledge *knowledge, const struct instruction *instruction,
                    uint32_t most_threads) {
  if (predicate_is_never_true(instruction->guard)) return;
  struct known_value value = result_of(knowledge, instruction, most_threads);
  struct known_predicate comparison = comparison_of(knowledge, instruction);
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role != ROLE_RESULT || (operand->file != FILE_GENERAL && operand->file != FILE_UNIFORM))
      continue;
    if (operand->count > 1) value = unguarded(estimate_of_anything());
    for (unsigned n = 0; n < operand->count; n++)
      write_value(knowledge, register_slot(operand->file, operand->first + n), value, instruction->guard);
  }
  // These come second, since one may be the guard itself.
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role != ROLE_RESULT ||
        (operand->file != FILE_PREDICATE && operand->file != FILE_UNIFORM_PREDICATE))
      continue;
    for (unsigned n = 0; n < operand->count; n++)
      write_predicate(knowledge, operand->file, operand->first + n, comparison);
  }
}

static bool merge_interval(struct interval *interval, struct interval other) {
  struct interval hull = interval_hull(*interval, other);
  bool has_grown = hull.lowest != interval->lowest || hull.highest != interval->highest;
  if (other.lowest > other.highest || !has_grown) return false;
  *interval = hull;
  return true;
}

static bool merge_value(struct known_value *value, const struct known_value *other, struct interval threads,
                        bool gives_up) {
  struct known_value merged = *value;
  merged.is_rank &= other->is_rank;
  if (!are_same_guard(value->guard, other->guard)) {
    merged = unguarded(estimate_of_anything());
  } else if (!estimates_are_equal(value->estimate, other->estimate)) {
    merged.estimate = estimate_either(value->estimate, other->estimate, threads);
    if (gives_up && !estimates_are_equal(merged.estimate, value->estimate))
      merged.estimate = estimate_of_multiple(merged.estimate.zero_bits);
  }
  bool has_changed = !estimates_are_equal(merged.estimate, value->estimate) ||
                     merged.is_rank != value->is_rank || !are_same_guard(merged.guard, value->guard);
  *value = merged;
  return has_changed;
}

bool knowledge_merge(struct knowledge *knowledge, const struct knowledge *other, bool gives_up) {
  bool has_changed = merge_interval(&knowledge->threads, other->threads);
  for (unsigned slot = 0; slot < FIRST_PREDICATE_SLOT; slot++)
    has_changed |= merge_value(&knowledge->values[slot], &other->values[slot], knowledge->threads, gives_up);
  for (unsigned number = 0; number < PT; number++)
    for (unsigned truth = 0; truth < 2; truth++)
      has_changed |= merge_interval(&knowledge->predicates[number].threads[truth],
                                    other->predicates[number].threads[truth]);
  return has_changed;
}
