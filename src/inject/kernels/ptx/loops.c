#include "inject/kernels/ptx/loops.h"

#include <stdlib.h>

// Inner scopes may repeat a label. A branch out of one may go to any of that name, so the first stands for
// all.
static void find_last_branches(const struct unit *unit, const struct function *function,
                               size_t *last_branch) {
  struct table labels = {0};
  size_t first_label = 0;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    if (statement->kind == STATEMENT_LABEL) {
      void **slot = table_slot(&labels, statement->word.text, statement->word.length);
      if (!*slot) *slot = (void *)at;
      if (!first_label) first_label = at;
    }
    struct slice name = unit_operand(unit, statement, 0)->text;
    size_t label = statement_is(statement, "brx")   ? first_label
                   : statement_is(statement, "bra") ? (size_t)table_get(&labels, name.text, name.length)
                                                    : 0;
    if (label) last_branch[label] = at;
  }
  table_free(&labels, NULL);
}

int *loops_depths(const struct unit *unit) {
  size_t count = unit->statements.count, *last_branch = memory_zeroed(count * sizeof *last_branch);
  int *depths = memory_zeroed((count + 1) * sizeof *depths);
  LIST_EACH (function, unit->functions) find_last_branches(unit, function, last_branch);
  for (size_t at = 0; at < count; at++) {
    if (last_branch[at]) depths[at]++, depths[last_branch[at] + 1]--;
    depths[at + 1] += depths[at];
  }
  free(last_branch);
  return depths;
}
