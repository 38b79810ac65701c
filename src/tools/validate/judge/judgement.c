#include "tools/validate/judge/judgement.h"

#include "base/invariant.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

const enum effect effects_in_order[EFFECT_COUNT] = {EFFECT_BROKEN,    EFFECT_FIXED,   EFFECT_CHANGED,
                                                    EFFECT_UNCHECKED, EFFECT_PARTIAL, EFFECT_STANDING,
                                                    EFFECT_AGREED};

const char *effect_name(enum effect effect) {
  static const char *const names[EFFECT_COUNT] = {
      [EFFECT_BROKEN] = "broken",       [EFFECT_FIXED] = "fixed",     [EFFECT_CHANGED] = "changed",
      [EFFECT_UNCHECKED] = "unchecked", [EFFECT_PARTIAL] = "partial", [EFFECT_STANDING] = "standing",
      [EFFECT_AGREED] = "agreed",
  };
  return names[effect];
}

// NULL for an empty array.
static json_t *last_item(const json_t *array) { return json_array_get(array, json_array_size(array) - 1); }

// Adds the cell to those that the statement is about, which are grouped by workflow and data set.
static void add_to_where(json_t *statement, const struct cell *cell) {
  json_t *where = json_object_get(statement, "where");
  json_t *name = taken_string(cell_title(cell));
  json_t *check = string(cell->check->name);
  if (!json_equal(json_object_get(last_item(where), "place"), name))
    json_array_append_new(where, json_pack("{sO s[]}", "place", name, "checks"));
  json_t *checks = json_object_get(last_item(where), "checks");
  if (!json_equal(last_item(checks), check)) json_array_append(checks, check);
  json_decref(check);
  json_decref(name);
}

// Adds a note to the statement if this cell's detail differs from the one that is shown. Sizes and counts
// differ between data sets, and only those of the first are shown.
static void note_other_detail(json_t *statement, const struct cell *cell, const char *detail) {
  const char *shown = field_text(statement, "detail");
  const char *first = field_text(json_array_get(json_object_get(statement, "where"), 0), "place");
  char *title = cell_title(cell);
  char *note = text_format("(This is from %s. Elsewhere it differs.)", first);
  bool differs = detail && *first && strcmp(first, title) != 0 && !text_starts_with(shown, detail);
  if (differs && !text_ends_with(shown, note)) {
    const char *line_break = text_ends_with(shown, "\n") ? "" : "\n";
    json_object_set_new(statement, "detail", taken_string(text_format("%s%s%s", shown, line_break, note)));
  }
  free(note);
  free(title);
}

// Adds a statement that has not been made before. Those about errors and crashes go before those about
// histograms and throughput.
static json_t *add_statement(struct judgement *judgement, const struct cell *cell,
                             const struct statement *statement) {
  json_t *object = json_pack("{ss so so s[]}", "effect", effect_name(statement->effect), "title",
                             string(statement->title), "detail", string(statement->detail), "where");
  json_t *list = judgement->statements[statement->effect];
  if (cell && (cell->check->kind == CHECK_HISTOGRAMS || cell->check->kind == CHECK_THROUGHPUT)) {
    json_array_append_new(list, object);
  } else {
    json_array_insert_new(list, judgement->leading[statement->effect], object);
    judgement->leading[statement->effect]++;
  }
  return object;
}

void judgement_state(struct judgement *judgement, const struct cell *cell, struct statement statement) {
  ASSERT(statement.title);
  const char *identity = "";
  if (statement.key)
    identity = statement.key;
  else if (statement.detail)
    identity = statement.detail;
  char *key = text_format("%d %s\n%s", statement.effect, statement.title, identity);
  void **stated = table_slot(&judgement->stated, key, strlen(key));
  if (!*stated) *stated = add_statement(judgement, cell, &statement);
  if (cell) {
    note_other_detail(*stated, cell, statement.detail);
    add_to_where(*stated, cell);
  }
  free(key);
  free(statement.title);
  free(statement.detail);
  free(statement.key);
}

bool judgement_is_about(const struct judgement *judgement, const struct cell *cell) {
  return cell->tree == matrix_last_tree(judgement->matrix);
}

enum effect judgement_gap(const struct cell *cell) {
  return cell->workflow->is_optional ? EFFECT_PARTIAL : EFFECT_UNCHECKED;
}

enum effect judgement_worsening(const struct cell *cell) {
  return cell->check->only_warns ? EFFECT_CHANGED : EFFECT_BROKEN;
}

const struct cell *judgement_baseline(struct judgement *judgement, const struct cell *cell) {
  if (cell_ran_before(cell)) return cell->earlier;
  const char *why =
      cell->earlier ? "it did not run in the build before" : "no earlier build has this workflow";
  if (judgement_is_about(judgement, cell))
    judgement_state(
        judgement, cell,
        (struct statement){.effect = judgement_gap(cell), .title = text_format("Not compared, as %s", why)});
  return NULL;
}

json_t *judgement_cell_json(const struct cell *cell) {
  return json_pack("{so so so}", "dataset", string(cell->dataset->name), "workflow",
                   string(cell->workflow->name), "check", string(cell->check->name));
}
