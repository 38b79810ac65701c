// Judges a cell's errors against those of the build before: finding by finding, or by a checker's count.
#include "analyse/compare/saved_report.h"
#include "analyse/report/changes.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/cell_findings.h"
#include "tools/validate/judgement.h"

#include <stdlib.h>

// The sources of a build that is made from the file's own folder are named from there.
static void shorten_place(json_t *finding, const char *folder) {
  json_t *location = json_object_get(finding, "location");
  const char *file = field_text(location, "file");
  if (text_starts_with(file, folder) && file[strlen(folder)] == '/')
    json_object_set_new(location, "file", json_string(file + strlen(folder) + 1));
}

static json_t *read_report(const struct matrix *matrix, const struct cell *cell) {
  if (!cell || field_is(cell->result, "cause", CAUSE_NO_GPU)) return NULL;
  char *path = matrix_path(matrix, cell->folder, "report.json");
  json_t *report = saved_report_read(path, &(struct error){0});
  if (report) cell_keep_own_findings(cell, report);
  free(path);
  return report;
}

static void add_change(struct judgement *judgement, const struct cell *cell, struct difference difference) {
  json_t *entry = judgement_place(cell);
  json_object_update_new(entry, changes_entry(&difference));
  json_array_append_new(judgement->changes, entry);
}

static enum effect effect_of(struct difference difference) {
  switch (difference.change) {
  case CHANGE_FIXED: return EFFECT_FIXED;
  case CHANGE_UNCHANGED: return EFFECT_STANDING;
  case CHANGE_UNSEEN: return EFFECT_PARTIAL;
  case CHANGE_SUPPRESSED: return EFFECT_CHANGED;
  default: return field_is(difference.finding, "severity", "error") ? EFFECT_BROKEN : EFFECT_CHANGED;
  }
}

static void state_difference(struct judgement *judgement, const struct cell *cell,
                             struct difference difference, bool has_baseline) {
  static const char *const titles[] = {
      [CHANGE_NEW] = "New",       [CHANGE_WORSE] = "Worse",           [CHANGE_FIXED] = "Fixed",
      [CHANGE_UNSEEN] = "Unseen", [CHANGE_SUPPRESSED] = "Suppressed", [CHANGE_UNCHANGED] = "On both sides"};
  json_t *finding = difference.finding;
  enum change change = difference.change;
  shorten_place(finding, judgement->matrix->plan->folder);
  add_change(judgement, cell, difference);
  struct string_printer text;
  changes_put_difference(printer_to_string(&text, NULL), &difference);
  char *place = changes_place(json_object_get(finding, "location"));
  char *key =
      text_format("%s %s", place ? place : field_text(finding, "message"), field_text(finding, "resource"));
  char *title =
      text_format("%s: %s", has_baseline ? titles[change] : "Found, with no whole run before to compare",
                  field_text(finding, "kind"));
  judgement_state(judgement, cell,
                  (struct statement){effect_of(difference), title, printer_text(&text), key});
  free(place);
}

// What a program holds when it gives up is no sign that it would have leaked it.
static void drop_leaks(json_t *report) {
  json_t *findings = json_object_get(report, "findings");
  for (size_t i = json_array_size(findings); i-- > 0;)
    if (field_is(json_array_get(findings, i), "kind", "leak")) json_array_remove(findings, i);
}

static void state_gaps(struct judgement *judgement, const struct cell *cell) {
  if (cell->check->kind != CHECK_LEAKS || *field_text(cell->result, "shortfall")) return;
  char *detail = text_copy("");
  FIELD_EACH (gap, cell->result, "unchecked")
    text_append(&detail, "%s: %s\n", field_text(gap, "what"), field_text(gap, "why"));
  if (*detail)
    judgement_state(judgement, cell,
                    (struct statement){EFFECT_PARTIAL, text_copy("Out of gputally's sight"), detail, NULL});
  else
    free(detail);
}

// A run that stopped early shows neither that a finding is gone, nor how often it would have come.
void judge_findings(struct judgement *judgement, const struct cell *cell) {
  json_t *later = read_report(judgement->matrix, cell),
         *earlier = read_report(judgement->matrix, cell->earlier);
  bool ran = result_ran(cell->result), ran_before = earlier && result_ran(cell->earlier->result);
  if (ran) state_gaps(judgement, cell);
  if (ran && !ran_before) drop_leaks(earlier);
  if (!earlier && ran) earlier = json_pack("{s[]}", "findings");
  struct comparison comparison =
      earlier && later ? comparison_make(earlier, later, false) : (struct comparison){0};
  LIST_EACH (each, comparison.all) {
    struct difference difference = *each;
    if (difference.change == CHANGE_WORSE && !(ran && ran_before))
      difference.change = CHANGE_UNCHANGED, difference.why = NULL;
    if (ran || !change_is_gone(difference.change))
      state_difference(judgement, cell, difference, ran_before || difference.change != CHANGE_NEW);
  }
  if (ran && !later)
    judgement_state(
        judgement, cell,
        (struct statement){judgement_gap(cell),
                           .title = text_copy("Not compared in full: its report cannot be read")});
  comparison_free(&comparison);
  json_decref(earlier);
  json_decref(later);
}

void judge_count(struct judgement *judgement, const struct cell *cell) {
  bool has_baseline = cell->earlier && result_ran(cell->earlier->result);
  uint64_t now = field_count(cell->result, "errors"),
           before = has_baseline ? field_count(cell->earlier->result, "errors") : 0;
  if (!result_ran(cell->result) || (!now && !before)) return;
  double slack = cell->check->tolerance * (double)before;
  bool has_risen = (double)now > (double)before + slack, has_fallen = (double)now < (double)before - slack;
  enum change change = !before     ? CHANGE_NEW
                       : !now      ? CHANGE_FIXED
                       : has_risen ? CHANGE_WORSE
                                   : CHANGE_UNCHANGED;
  char *counts = has_baseline
                     ? text_format("%s, against %s before", text_count(now, "error").text,
                                   text_count(before, "error").text)
                     : text_format("%s, with no run before to compare", text_count(now, "error").text);
  json_t *finding = json_pack("{ss ss so so s{}}", "kind", "command", "severity", "error", "count",
                              number(now ? now : before), "message", string(counts), "location");
  add_change(judgement, cell,
             (struct difference){change, finding, .why = change == CHANGE_WORSE ? counts : NULL});
  json_decref(finding);
  enum effect effect = has_fallen                ? EFFECT_FIXED
                       : !has_risen              ? EFFECT_STANDING
                       : cell->check->only_warns ? EFFECT_CHANGED
                                                 : EFFECT_BROKEN;
  judgement_state(judgement, cell,
                  (struct statement){effect, text_format("Another checker counts %s", counts), NULL,
                                     text_copy(cell->check->name)});
  free(counts);
}
