#include "inject/kernels/ptx/gaps.h"

#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/flag_uses.h"

// The instruction that is named is the last unseen write, or else the first that is not checked.
static void add_gaps(struct gaps *sum, struct gaps more) {
  if (more.writes_unseen || !sum->instruction.length) sum->instruction = more.instruction;
  sum->writes_unseen |= more.writes_unseen;
  sum->recurses |= more.recurses;
  sum->launches |= more.launches;
  sum->flag_uses |= more.flag_uses;
  sum->calls |= more.calls;
  sum->synchronises_grid |= more.synchronises_grid;
}

static bool calls_runtime(const struct unit *unit, const struct statement *call, const char *part_of_name) {
  return calls_is_external(unit, call) && calls_name_contains(unit, call, part_of_name);
}

static struct gaps gaps_of_statement(const struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  struct accesses accesses = accesses_of(analysis, statement);
  struct gaps gaps = {
      .writes_unseen = accesses.writes_unseen,
      // Cooperative groups find the grid's barrier through this register.
      .synchronises_grid = slice_is(unit_operand(unit, statement, 1)->text, "%envreg1"),
  };
  if (statement_is(statement, "call")) {
    gaps.calls = calls_may_run_user_code(unit, statement);
    // The runtime's copies and fills for kernels to call are in a library that has no PTX for us.
    gaps.writes_unseen = calls_runtime(unit, statement, "Memcpy") || calls_runtime(unit, statement, "Memset");
    gaps.launches = calls_runtime(unit, statement, "LaunchDevice");
  }
  if (gaps.writes_unseen || accesses.is_incomplete) gaps.instruction = statement->word;
  return gaps;
}

static void add_function(const struct analysis *analysis, const struct function *function, struct gaps *sum) {
  STATEMENT_EACH (statement, analysis->unit, function) {
    add_gaps(sum, gaps_of_statement(analysis, statement));
    sum->flag_uses |= flag_uses_of(analysis, function, statement);
  }
}

void gaps_find(struct analysis *analysis) {
  struct gaps gaps = {.recurses = calls_have_recursion(analysis->unit)};
  LIST_EACH (function, analysis->unit->functions)
    if (!function->is_kernel) add_function(analysis, function, &gaps);
  analysis->function_gaps = gaps;
}

struct gaps gaps_of_kernel(const struct analysis *analysis, const struct function *kernel) {
  struct gaps gaps = {0};
  add_function(analysis, kernel, &gaps);
  if (gaps.calls) add_gaps(&gaps, analysis->function_gaps);
  return gaps;
}
