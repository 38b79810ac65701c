#include "inject/kernels/ptx/calls.h"

#include "inject/kernels/ptx/analysis.h"

#include <stdlib.h>

const struct name *calls_callee(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "call")) return NULL;
  const struct ptx_operand *target = unit_operand(unit, statement, unit_first_source(unit, statement));
  const struct name *name = unit_name(unit, unit_name_in(unit, target));
  return name->space == SPACE_CODE ? name : NULL;
}

const struct function *calls_definition(const struct unit *unit, const struct statement *statement) {
  const struct name *callee = calls_callee(unit, statement);
  if (!callee || !callee->function) return NULL;
  return &unit->functions.items[callee->function - 1];
}

bool calls_is_external(const struct unit *unit, const struct statement *statement) {
  const struct name *callee = calls_callee(unit, statement);
  return callee && !callee->function;
}

bool calls_name_contains(const struct unit *unit, const struct statement *statement, const char *text) {
  const struct name *callee = calls_callee(unit, statement);
  return callee && slice_contains(callee->text, text);
}

bool calls_may_run_user_code(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "call")) return false;
  const struct name *callee = calls_callee(unit, statement);
  if (!callee || callee->function) return true;
  return !slice_is_among(callee->text, "vprintf malloc free __assertfail");
}

void calls_find_only_calls(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  size_t *mentions = memory_zeroed(unit->functions.count * sizeof *mentions);
  LIST_EACH (reference, unit->references) {
    uint32_t function = unit_name(unit, *reference)->function;
    if (function) mentions[function - 1]++;
  }
  analysis->only_calls = memory_zeroed(unit->functions.count * sizeof(struct statement *));
  LIST_EACH (statement, unit->statements) {
    const struct function *callee = calls_definition(unit, statement);
    if (!callee) continue;
    size_t index = (size_t)(callee - unit->functions.items);
    bool has_other_callers = mentions[index] > 1 || (analysis->is_linked && callee->is_visible);
    if (!has_other_callers) analysis->only_calls[index] = statement;
  }
  free(mentions);
}

static bool calls_only_bounded(const struct unit *unit, const struct function *function,
                               const bool *is_bounded) {
  STATEMENT_EACH (statement, unit, function) {
    const struct function *callee = calls_definition(unit, statement);
    if (callee && !is_bounded[callee - unit->functions.items]) return false;
    bool is_indirect = statement_is(statement, "call") && !calls_callee(unit, statement);
    if (is_indirect && !function->is_kernel) return false;
  }
  return true;
}

// A function's depth of calls is bounded if that of all its callees is. Those that are left lead to a cycle.
bool calls_have_recursion(const struct unit *unit) {
  bool *is_bounded = memory_zeroed(unit->functions.count + 1);
  size_t bounded_count = 0;
  bool changed = true;
  while (changed) {
    changed = false;
    for (size_t i = 0; i < unit->functions.count; i++) {
      if (is_bounded[i] || !calls_only_bounded(unit, &unit->functions.items[i], is_bounded)) continue;
      is_bounded[i] = true;
      bounded_count++;
      changed = true;
    }
  }
  free(is_bounded);
  return bounded_count < unit->functions.count;
}
