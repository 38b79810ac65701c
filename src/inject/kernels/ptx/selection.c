#include "inject/kernels/ptx/selection.h"

#include "base/text.h"
#include "inject/kernels/ptx/calls.h"

#include <stdlib.h>

static bool is_wanted(const struct function *kernel, const struct rewrite_options *options) {
  if (!options->wants) return true;
  char *name = text_format("%.*s", SLICE_FORMAT(kernel->name));
  bool wanted = options->wants(options->data, name);
  free(name);
  return wanted;
}

// Selects what the selected kernels call by name. False if they also call through a pointer.
static bool select_callees(const struct unit *unit, bool *is_selected) {
  LIST(const struct function *) to_visit = {0};
  for (size_t i = 0; i < unit->functions.count; i++)
    if (is_selected[i]) *LIST_ADD(to_visit) = &unit->functions.items[i];
  bool knows_all = true;
  while (to_visit.count) {
    const struct function *caller = to_visit.items[--to_visit.count];
    STATEMENT_EACH (statement, unit, caller) {
      if (statement_is(statement, "call") && !calls_callee(unit, statement)) knows_all = false;
      const struct function *callee = calls_definition(unit, statement);
      if (!callee || is_selected[callee - unit->functions.items]) continue;
      is_selected[callee - unit->functions.items] = true;
      *LIST_ADD(to_visit) = callee;
    }
  }
  free(to_visit.items);
  return knows_all;
}

bool *selection_make(const struct unit *unit, const struct rewrite_options *options) {
  bool *is_selected = memory_zeroed(unit->functions.count + 1);
  bool leaves_out_a_kernel = false;
  for (size_t i = 0; i < unit->functions.count; i++) {
    if (!unit->functions.items[i].is_kernel) continue;
    is_selected[i] = is_wanted(&unit->functions.items[i], options);
    if (!is_selected[i]) leaves_out_a_kernel = true;
  }
  // The kernels of other units may call any function of a linked one.
  if (leaves_out_a_kernel && !options->linked && select_callees(unit, is_selected)) return is_selected;
  for (size_t i = 0; i < unit->functions.count; i++)
    if (!unit->functions.items[i].is_kernel) is_selected[i] = true;
  return is_selected;
}
