#include "inject/kernels/ptx/dead_loops.h"

#include "inject/kernels/ptx/loops.h"

#include <stdlib.h>

// An operand with no declared name is a number, or else a special register such as %tid.x.
static bool is_constant_operand(const struct unit *unit, const struct ptx_operand *operand,
                                const bool *is_constant) {
  if (operand->is_address) return false;
  struct references names = unit_names_in(unit, operand);
  if (!names.count) return !slice_contains(operand->text, "%");
  for (size_t i = 0; i < names.count; i++)
    if (!is_constant[names.items[i]]) return false;
  return true;
}

// Marks the registers that only this instruction sets, if it computes them from constants alone.
static void propagate_constants(const struct analysis *analysis, const struct statement *statement,
                                bool *is_constant) {
  const struct unit *unit = analysis->unit;
  if (statement->operand_count < 2 || statement_is(statement, "call")) return;
  for (size_t i = 1; i < statement->operand_count; i++)
    if (!is_constant_operand(unit, unit_operand(unit, statement, i), is_constant)) return;
  struct references results = unit_results(unit, statement);
  for (size_t i = 0; i < results.count; i++)
    is_constant[results.items[i]] = analysis->values.definitions[results.items[i]] != NULL;
}

static bool may_have_dead_loop(const struct analysis *analysis, const struct function *function,
                               const bool *is_constant) {
  bool has_loop = false;
  bool branches_on_constant = false;
  STATEMENT_EACH (statement, analysis->unit, function) {
    if (loops_depth(analysis, statement) > 0) has_loop = true;
    if (statement->guard && is_constant[statement->guard] && statement_is(statement, "bra ret exit"))
      branches_on_constant = true;
  }
  return has_loop && branches_on_constant;
}

// Any kernel is taken to call any function, so only kernels are independent of each other.
void dead_loops_find(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  bool *is_constant = memory_zeroed(unit->names.count);
  LIST_EACH (statement, unit->statements) propagate_constants(analysis, statement, is_constant);

  bool *is_near = memory_zeroed(unit->functions.count);
  bool is_anywhere = false;
  bool is_in_callee = false;
  for (size_t i = 0; i < unit->functions.count; i++) {
    is_near[i] = may_have_dead_loop(analysis, &unit->functions.items[i], is_constant);
    is_anywhere |= is_near[i];
    is_in_callee |= is_near[i] && !unit->functions.items[i].is_kernel;
  }
  for (size_t i = 0; i < unit->functions.count; i++)
    is_near[i] |= unit->functions.items[i].is_kernel ? is_in_callee : is_anywhere;
  free(is_constant);
  analysis->near_dead_loop = is_near;
}
