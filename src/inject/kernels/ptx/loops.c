#include "inject/kernels/ptx/loops.h"

#include <stdlib.h>

// Sets `last_branch`, for each label, to the last statement that branches back to it.
//
// Inner scopes may repeat a label. A branch out of one may go to any of that name, so the first stands for
// all. An indirect branch may go to any label, so it is taken to go to the function's first.
static void find_last_branches(const struct unit *unit, const struct function *function,
                               size_t *last_branch) {
  struct table labels = {0};
  size_t first_label = 0;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = unit_statement(unit, at);
    size_t target = 0;
    if (statement->kind == STATEMENT_LABEL) {
      void **slot = table_slot(&labels, statement->word.text, statement->word.length);
      if (!*slot) *slot = (void *)at;
      if (!first_label) first_label = at;
    } else if (statement_is(statement, "brx")) {
      target = first_label;
    } else if (statement_is(statement, "bra")) {
      struct slice label = unit_operand(unit, statement, 0)->text;
      target = (size_t)table_get(&labels, label.text, label.length);
    }
    if (target) last_branch[target] = at;
  }
  table_free(&labels, NULL);
}

void loops_find_depths(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  size_t count = unit->statements.count;
  size_t *last_branch = memory_zeroed(count * sizeof *last_branch);
  LIST_EACH (function, unit->functions) find_last_branches(unit, function, last_branch);

  // Each loop adds 1 at its label and takes it away after its last branch. A running sum gives the depths.
  int *depths = memory_zeroed((count + 1) * sizeof *depths);
  for (size_t at = 0; at < count; at++) {
    if (last_branch[at]) {
      depths[at]++;
      depths[last_branch[at] + 1]--;
    }
    depths[at + 1] += depths[at];
  }
  free(last_branch);
  analysis->loop_depths = depths;
}
