#include "inject/kernels/ptx/blame.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/loops.h"

#include <stdlib.h>

// The bits of a register's taints.
enum {
  TAINT_POINTER = 1, // it depends on a root that is used as a pointer
  TAINT_LOOSE = 2,   // it does so in another way than by an offset, so it may lead to another allocation
};

// The propagation of taints through one function.
struct propagation {
  struct analysis *analysis;
  const bool *is_used_as_pointer; // by name, for roots
  const struct function *function;
  bool memory_is_loose; // a loose value may have been stored where this function can load it
  bool changed;
};

// Finds the roots that addresses are derived from. The result is by name, and is released with free().
static bool *find_roots_used_as_pointers(const struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  bool *is_used_as_pointer = memory_zeroed(unit->names.count);
  LIST_EACH (statement, unit->statements) {
    for (size_t i = 0; i < statement->operand_count; i++) {
      bool is_converted = i > 0 && statement_is(statement, "cvta");
      if (!unit_operand(unit, statement, i)->is_address && !is_converted) continue;
      struct root_pair roots = roots_of_operand(analysis, statement, i);
      is_used_as_pointer[roots.first] = true;
      is_used_as_pointer[roots.second] = true;
    }
  }
  return is_used_as_pointer;
}

static unsigned taints_of_operand(const struct analysis *analysis, const struct statement *statement,
                                  size_t index) {
  struct references names = unit_names_in(analysis->unit, unit_operand(analysis->unit, statement, index));
  unsigned taints = 0;
  for (size_t i = 0; i < names.count; i++) taints |= analysis->taints[names.items[i]];
  return taints;
}

static unsigned taints_of_load(const struct propagation *propagation, const struct statement *load,
                               uint32_t result) {
  const struct analysis *analysis = propagation->analysis;
  bool is_pointer = propagation->is_used_as_pointer[result];
  unsigned taints = is_pointer ? TAINT_POINTER : 0;
  if (roots_argument(analysis, propagation->function, result).is_known) return taints;
  // A pointer that was derived in one turn of a loop may outlive its root, which the next turn loads again.
  bool is_replaced = is_pointer && loops_depth(analysis, load) > 0;
  if (is_replaced || propagation->memory_is_loose) taints |= TAINT_LOOSE;
  return taints;
}

// Taking away what may be a pointer gives a distance, whether the other one is added before or after.
static bool negates_pointer(const struct analysis *analysis, const struct statement *statement) {
  if (statement_is(statement, "sub")) return roots_operand_may_be_pointer(analysis, statement, 2);
  return statement_is(statement, "neg not") && roots_operand_may_be_pointer(analysis, statement, 1);
}

// A result has all its operands' taints. It is loose if a tainted operand is anything but the pointer that
// is being offset.
static unsigned taints_of_arithmetic(const struct analysis *analysis, const struct statement *statement,
                                     uint32_t result) {
  uint32_t bits = unit_name(analysis->unit, result)->bits;
  if (bits == 1) return 0; // a predicate carries no address
  size_t base = roots_is_masking(analysis->unit, statement) ? 0 : roots_base_operand(analysis, statement);
  unsigned taints = 0;
  for (size_t i = 1; i < statement->operand_count; i++) {
    unsigned of_operand = taints_of_operand(analysis, statement, i);
    if (!of_operand) continue;
    bool stays_pointer = bits == 64 && (i == base || statement_is(statement, "selp"));
    taints |= of_operand;
    if (!stays_pointer) taints |= TAINT_LOOSE;
  }
  if (negates_pointer(analysis, statement)) taints |= TAINT_LOOSE;
  return taints;
}

static unsigned taints_of_result(const struct propagation *propagation, const struct statement *statement,
                                 uint32_t result) {
  const struct analysis *analysis = propagation->analysis;
  uint32_t saved = analysis->values.saved[result];
  if (saved) return analysis->taints[saved];
  if (statement_is(statement, "ld ldu atom call")) return taints_of_load(propagation, statement, result);
  return taints_of_arithmetic(analysis, statement, result);
}

// Passing a value to a function counts as storing it.
static bool stores_loose_value(const struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  if (!statement_is(statement, "st atom red call")) return false;
  for (size_t i = unit_first_source(unit, statement); i < statement->operand_count; i++) {
    if (unit_operand(unit, statement, i)->is_address) continue;
    if (taints_of_operand(analysis, statement, i) & TAINT_LOOSE) return true;
  }
  return false;
}

static void propagate(struct propagation *propagation, const struct statement *statement) {
  struct analysis *analysis = propagation->analysis;
  struct references results = unit_results(analysis->unit, statement);
  for (size_t i = 0; i < results.count; i++) {
    uint8_t *known = &analysis->taints[results.items[i]];
    unsigned taints = *known | taints_of_result(propagation, statement, results.items[i]);
    propagation->changed |= taints != *known;
    *known = (uint8_t)taints;
  }
  if (!propagation->memory_is_loose && stores_loose_value(analysis, statement)) {
    propagation->memory_is_loose = true;
    propagation->changed = true;
  }
}

// Returns whether the function's memory is loose: either it was so already, or the function makes it so.
static bool propagate_through(struct propagation propagation, const struct function *function,
                              bool memory_is_loose) {
  propagation.function = function;
  propagation.memory_is_loose = memory_is_loose;
  do {
    propagation.changed = false;
    STATEMENT_EACH (statement, propagation.analysis->unit, function) propagate(&propagation, statement);
  } while (propagation.changed);
  return propagation.memory_is_loose;
}

// `unknown_is_loose` holds for a function that is called through a pointer, or is in another unit.
static bool calls_loose_function(const struct unit *unit, const struct function *function,
                                 const bool *is_loose, bool unknown_is_loose) {
  STATEMENT_EACH (statement, unit, function) {
    if (!statement_is(statement, "call")) continue;
    const struct function *callee = calls_definition(unit, statement);
    if (callee && is_loose[callee - unit->functions.items]) return true;
    if (!callee && unknown_is_loose) return true;
  }
  return false;
}

// A caller may load whatever its callees have stored.
static void spread_to_callers(const struct unit *unit, bool *is_loose, bool unknown_is_loose) {
  bool changed = true;
  while (changed) {
    changed = false;
    for (size_t i = 0; i < unit->functions.count; i++) {
      if (is_loose[i]) continue;
      is_loose[i] = calls_loose_function(unit, &unit->functions.items[i], is_loose, unknown_is_loose);
      changed |= is_loose[i];
    }
  }
}

void blame_find_taints(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  analysis->taints = memory_zeroed(unit->names.count);
  bool *is_used_as_pointer = find_roots_used_as_pointers(analysis);
  struct propagation propagation = {.analysis = analysis, .is_used_as_pointer = is_used_as_pointer};

  // First, each function by itself. Those of other units may store anything.
  bool *is_loose = memory_zeroed(unit->functions.count + 1);
  bool any_is_loose = analysis->is_linked;
  bool unknown_is_loose = analysis->is_linked;
  for (size_t i = 0; i < unit->functions.count; i++) {
    const struct function *function = &unit->functions.items[i];
    is_loose[i] = propagate_through(propagation, function, false);
    any_is_loose |= is_loose[i];
    unknown_is_loose |= is_loose[i] && !function->is_kernel;
  }
  if (any_is_loose) spread_to_callers(unit, is_loose, unknown_is_loose);

  // Then again, now that a kernel shares its memory with what it calls.
  // A function is taken to share it with all.
  for (size_t i = 0; i < unit->functions.count; i++) {
    const struct function *function = &unit->functions.items[i];
    if (function->is_kernel)
      propagate_through(propagation, function, is_loose[i]);
    else
      any_is_loose = propagate_through(propagation, function, any_is_loose);
  }
  free(is_loose);
  free(is_used_as_pointer);
}

uint32_t blame_root_of(const struct analysis *analysis, const struct access *access) {
  if (analysis->is_offload || access->roots.second) return 0;
  if (analysis->taints[access->base] & TAINT_LOOSE) return 0;
  return access->roots.first;
}
