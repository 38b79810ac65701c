// Judges whether each cell and the last build ran, before the change and after it.
#include "base/json/fields.h"
#include "base/text.h"
#include "tools/validate/judge/judgement.h"

#include <stdlib.h>

// A statement about a cell or build that did not run, with the reason and the end of its log.
static struct statement not_running(enum effect effect, const char *title, const json_t *result) {
  const char *why = field_text(result, "why");
  const char *tail = field_text(result, "log_tail");
  char *detail = text_copy(why);
  if (*tail) text_append(&detail, "\n\n%s", tail);
  return (struct statement){.effect = effect,
                            .title = text_format("%s: %s", title, result_failure(result)),
                            .detail = detail,
                            .key = text_copy(why)};
}

static const char broken_title[] = "No longer runs";

// The cell ran, but something that it was to check went unchecked.
static void judge_shortfall(struct judgement *judgement, const struct cell *cell) {
  const char *shortfall = field_text(cell->result, "shortfall");
  judgement_state(judgement, cell,
                  (struct statement){.effect = judgement_gap(cell),
                                     .title = text_copy("Not checked in full"),
                                     .detail = text_copy(shortfall)});
}

// States that only some of the cell's launches were checked. If the share has fallen, that is a change.
static void judge_share(struct judgement *judgement, const struct cell *cell) {
  double share = result_share(cell->result);
  double before = cell_ran_before(cell) ? result_share(cell->earlier->result) : 0;
  bool is_stated = *field_text(cell->result, "shortfall");
  if (share == 1 && (is_stated || result_status(cell->result) != STATUS_PARTLY_CHECKED)) return;

  struct statement statement = {.effect = EFFECT_PARTIAL};
  if (share < 1)
    statement.title = text_format("%s of launches checked", share_text(share).text);
  else
    statement.title = text_copy("Partly checked");
  bool has_fallen = share < before - 0.01 || (share < 1 && before == 1);
  if (has_fallen) {
    statement.effect = EFFECT_CHANGED;
    text_append(&statement.title, ", down from %s", share_text(before).text);
  }
  const char *why = field_text(cell->result, "why");
  if (*why) statement.detail = text_copy(why);
  judgement_state(judgement, cell, statement);
}

void judge_running(struct judgement *judgement, const struct cell *cell) {
  const json_t *before = cell_earlier_result(cell);
  if (result_ran(cell->result)) {
    if (*field_text(cell->result, "shortfall")) judge_shortfall(judgement, cell);
    judge_share(judgement, cell);
    if (cell_ignores_its_build(cell))
      judgement_state(judgement, cell,
                      (struct statement){.effect = EFFECT_PARTIAL, .title = text_copy(IGNORES_BUILD)});
    if (before && !result_ran(before))
      judgement_state(judgement, cell, not_running(EFFECT_FIXED, "Runs now. Before the change", before));
  } else if (cell_has_stopped_running(cell)) {
    judgement_state(judgement, cell, not_running(EFFECT_BROKEN, broken_title, cell->result));
  } else {
    const char *title = "Did not run";
    if (cell->workflow->is_optional)
      title = "Optional, and did not run";
    else if (before)
      title = "Ran on neither side";
    judgement_state(judgement, cell, not_running(judgement_gap(cell), title, cell->result));
  }
}

// A change that breaks the build fails even where no cell could have run. And where none did, nothing passes.
void judge_last_build(struct judgement *judgement) {
  const struct matrix *matrix = judgement->matrix;
  const struct tree *last = matrix_last_tree(matrix);
  if (matrix->trees.count > 1 && result_ran(last[-1].result) && !result_ran(last->result))
    judgement_state(judgement, NULL, not_running(EFFECT_BROKEN, broken_title, last->result));
  bool any_ran = false;
  LIST_EACH (cell, matrix->cells) any_ran |= cell->tree == last && result_ran(cell->result);
  if (!any_ran && !json_array_size(judgement->statements[EFFECT_UNCHECKED]) &&
      !json_array_size(judgement->statements[EFFECT_BROKEN]))
    judgement_state(
        judgement, NULL,
        (struct statement){.effect = EFFECT_UNCHECKED, .title = text_copy("No cell of the last build ran")});
}

// Another checker may exit with a status of its own when it finds errors. If the build before had errors and
// another status, this status must be the program's, so the cell has crashed.
void judge_exit_statuses(struct judgement *judgement) {
  LIST_EACH (cell, judgement->matrix->cells) {
    const json_t *before = cell_earlier_result(cell);
    uint64_t status = field_count(cell->result, "exit_status");
    if (status && result_ran(cell->result) && before && result_status(before) == STATUS_FAILED &&
        field_count(before, "exit_status") != status)
      result_set(cell->result, STATUS_CRASHED, NULL, text_format("it exited with status %d", (int)status));
  }
}
