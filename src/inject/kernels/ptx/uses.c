// Uses are propagated backwards, from results to operands. The functions that do so return whether they have
// found a new one.
#include "inject/kernels/ptx/uses.h"

#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/calls.h"

bool uses_result_is_used(const struct analysis *analysis, const struct statement *statement) {
  struct references results = unit_results(analysis->unit, statement);
  for (size_t i = 0; i < results.count; i++)
    if (analysis->values.is_used[results.items[i]]) return true;
  return false;
}

static bool mark_used(struct analysis *analysis, uint32_t name) {
  bool is_new = !analysis->values.is_used[name];
  analysis->values.is_used[name] = true;
  return is_new;
}

static bool accesses_parameter(const struct statement *statement) {
  return slice_has(statement->word, "param param::func");
}

// Whether this operand's bits only travel on to the result. Masks and whole-byte shifts are how compilers
// copy a structure and set a bit-field.
static bool only_moves(const struct unit *unit, const struct statement *statement, size_t index) {
  if (statement_is(statement, "mov and or")) return true;
  if (statement_is(statement, "ld")) return accesses_parameter(statement);
  if (statement_is(statement, "selp prmt bfi shf")) return index <= 2;
  if (statement_is(statement, "bfe shfl")) return index == 1;
  if (statement_is(statement, "cvt")) return !slice_has(statement->word, "f16 bf16 f32 f64");
  if (!statement_is(statement, "shl shr")) return false;
  const struct ptx_operand *distance = unit_operand(unit, statement, 2);
  return operand_is_number(distance) && distance->number % 8 == 0;
}

// A store uses its address. It uses its value only by passing it to a function that does, and only a scalar
// is followed there, because any one member would make a whole structure count as used.
static bool store_uses_operand(const struct analysis *analysis, const struct statement *store, size_t index) {
  const struct unit *unit = analysis->unit;
  if (index == 0) return !accesses_parameter(store);
  if (index > 1) return true;
  uint32_t argument = unit_name_in(unit, unit_operand(unit, store, 0));
  bool is_scalar = unit_name(unit, argument)->bits > 8;
  return accesses_parameter(store) && is_scalar && analysis->values.is_used[argument];
}

// Each argument of a function that is defined elsewhere counts as used.
static bool propagate_to_arguments(struct analysis *analysis, const struct statement *call) {
  const struct function *callee = calls_definition(analysis->unit, call);
  struct references sources = unit_sources(analysis->unit, call); // the callee, then its arguments
  bool is_known = callee && sources.count == callee->parameter_count + 1;
  bool changed = false;
  for (uint32_t i = 0; i < sources.count; i++)
    if (!is_known || i == 0 || analysis->values.is_used[callee->first_parameter + i - 1])
      changed |= mark_used(analysis, sources.items[i]);
  return changed;
}

// An instruction uses its operands, unless it only moves them into a result that is itself not used.
static bool propagate_to_operands(struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  bool is_store = statement_is(statement, "st");
  bool result_is_used = uses_result_is_used(analysis, statement);
  bool changed = false;
  for (size_t index = unit_first_source(unit, statement); index < statement->operand_count; index++) {
    struct references names = unit_names_in(unit, unit_operand(unit, statement, index));
    if (!names.count) continue;
    if (is_store && !store_uses_operand(analysis, statement, index)) continue;
    if (!result_is_used && only_moves(unit, statement, index)) continue;
    for (size_t i = 0; i < names.count; i++) changed |= mark_used(analysis, names.items[i]);
  }
  return changed;
}

static bool propagate_through(struct analysis *analysis, const struct function *function) {
  bool changed = false;
  for (size_t at = function->end - 1; at > function->header; at--) {
    const struct statement *statement = unit_statement(analysis->unit, at);
    changed |= mark_used(analysis, statement->guard);
    if (statement_is(statement, "call"))
      changed |= propagate_to_arguments(analysis, statement);
    else
      changed |= propagate_to_operands(analysis, statement);
  }
  return changed;
}

// A use that is found in one function may make the arguments of its callers used, so all are visited again.
void uses_find(struct analysis *analysis) {
  bool changed = true;
  while (changed) {
    changed = false;
    LIST_EACH (function, analysis->unit->functions)
      while (propagate_through(analysis, function)) changed = true;
  }
}
