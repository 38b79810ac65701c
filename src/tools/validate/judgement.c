#include "tools/validate/judgement.h"

#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>

const char *effect_name(enum effect effect) {
  static const char *const names[] = {"broken",  "fixed",    "changed", "unchecked",
                                      "partial", "standing", "agreed"};
  return names[effect];
}

static void add_place(json_t *statement, const struct cell *cell) {
  json_t *places = json_object_get(statement, "where"), *name = taken_string(cell_place(cell)),
         *check = string(cell->check->name);
  json_t *last = json_array_get(places, json_array_size(places) - 1);
  if (!json_equal(json_object_get(last, "place"), name))
    json_array_append_new(places, last = json_pack("{sO s[]}", "place", name, "checks"));
  json_t *checks = json_object_get(last, "checks");
  if (!json_equal(json_array_get(checks, json_array_size(checks) - 1), check))
    json_array_append(checks, check);
  json_decref(check);
  json_decref(name);
}

// Sizes and counts differ between data sets, and only the first place's are shown.
static void note_other_detail(json_t *statement, const struct cell *cell, const char *detail) {
  const char *shown = field_text(statement, "detail"),
             *first = field_text(json_array_get(json_object_get(statement, "where"), 0), "place");
  char *place = cell_place(cell), *note = text_format("(This is from %s. Elsewhere it differs.)", first);
  if (detail && *first && strcmp(first, place) != 0 && !text_starts_with(shown, detail) &&
      !text_ends_with(shown, note))
    json_object_set_new(
        statement, "detail",
        taken_string(text_format("%s%s%s", shown, text_ends_with(shown, "\n") ? "" : "\n", note)));
  free(note);
  free(place);
}

void judgement_state(struct judgement *judgement, const struct cell *cell, struct statement statement) {
  const char *identity = statement.key ? statement.key : statement.detail ? statement.detail : "";
  char *key = text_format("%d %s\n%s", statement.effect, statement.title, identity);
  json_t **said = (json_t **)table_slot(&judgement->said, key, strlen(key));
  if (!*said) {
    *said = json_pack("{ss so so s[]}", "effect", effect_name(statement.effect), "title",
                      string(statement.title), "detail", string(statement.detail), "where");
    json_t *list = judgement->statements[statement.effect];
    bool leads = !cell || cell->check->kind < CHECK_HISTOGRAMS;
    json_array_insert_new(list, leads ? judgement->leading[statement.effect]++ : json_array_size(list),
                          *said);
  }
  if (cell) note_other_detail(*said, cell, statement.detail);
  if (cell) add_place(*said, cell);
  free(key);
  free(statement.title);
  free(statement.detail);
  free(statement.key);
}

bool judgement_counts(const struct judgement *judgement, const struct cell *cell) {
  return cell->tree == judgement->matrix->trees.items + judgement->matrix->trees.count - 1;
}

enum effect judgement_gap(const struct cell *cell) {
  return cell->workflow->is_optional ? EFFECT_PARTIAL : EFFECT_UNCHECKED;
}

const struct cell *judgement_baseline(struct judgement *judgement, const struct cell *cell) {
  if (cell->earlier && result_ran(cell->earlier->result)) return cell->earlier;
  const char *why =
      cell->earlier ? "it did not run in the build before" : "no earlier build has this workflow";
  if (judgement_counts(judgement, cell))
    judgement_state(
        judgement, cell,
        (struct statement){judgement_gap(cell), .title = text_format("Not compared, as %s", why)});
  return NULL;
}

json_t *judgement_place(const struct cell *cell) {
  return json_pack("{so so so}", "dataset", string(cell->dataset->name), "workflow",
                   string(cell->workflow->name), "check", string(cell->check->name));
}
