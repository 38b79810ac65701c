// Judges a cell's errors against those of the build before: finding by finding, or by a checker's count.
#include "analyse/compare/saved_report.h"
#include "analyse/report/changes.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/cell_findings.h"
#include "tools/validate/judge/judgement.h"

#include <stdlib.h>

// Makes a finding's path relative if it is under the validation file's folder, as the sources of a build that
// is made from there are.
static void shorten_location(json_t *finding, const char *folder) {
  json_t *location = json_object_get(finding, "location");
  const char *file = field_text(location, "file");
  if (text_starts_with(file, folder) && file[strlen(folder)] == '/')
    json_object_set_new(location, "file", json_string(file + strlen(folder) + 1));
}

// The report of a cell, with its own findings only. NULL if `cell` is, or if it has no report to judge.
static json_t *read_report(const struct matrix *matrix, const struct cell *cell) {
  if (!cell || field_is(cell->result, "cause", CAUSE_NO_GPU)) return NULL;
  char *path = matrix_path(matrix, cell->folder, "report.json");
  json_t *report = saved_report_read(path, &(struct error){0});
  if (report) cell_keep_own_findings(cell, report);
  free(path);
  return report;
}

static void add_change(struct judgement *judgement, const struct cell *cell, struct difference difference) {
  json_t *entry = judgement_cell_json(cell);
  json_object_update_new(entry, changes_entry(&difference));
  json_array_append_new(judgement->changes, entry);
}

// A finding that is new or worse fails the validation only if it is an error.
static enum effect effect_of(struct difference difference) {
  switch (difference.change) {
  case CHANGE_FIXED: return EFFECT_FIXED;
  case CHANGE_UNCHANGED: return EFFECT_STANDING;
  case CHANGE_UNSEEN: return EFFECT_PARTIAL;
  case CHANGE_SUPPRESSED: return EFFECT_CHANGED;
  default: return field_is(difference.finding, "severity", "error") ? EFFECT_BROKEN : EFFECT_CHANGED;
  }
}

// Adds one finding's change to the list of changes, and makes a statement of it.
static void state_difference(struct judgement *judgement, const struct cell *cell,
                             struct difference difference, bool has_baseline) {
  static const char *const titles[] = {
      [CHANGE_NEW] = "New",       [CHANGE_WORSE] = "Worse",           [CHANGE_FIXED] = "Fixed",
      [CHANGE_UNSEEN] = "Unseen", [CHANGE_SUPPRESSED] = "Suppressed", [CHANGE_UNCHANGED] = "On both sides"};
  json_t *finding = difference.finding;
  enum change change = difference.change;
  shorten_location(finding, judgement->matrix->plan->folder);
  add_change(judgement, cell, difference);
  struct string_printer text;
  changes_put_difference(printer_to_string(&text, NULL), &difference);
  char *location = changes_location(json_object_get(finding, "location"));
  char *key = text_format("%s %s", location ? location : field_text(finding, "message"),
                          field_text(finding, "resource"));
  const char *label = has_baseline ? titles[change] : "Found, with no whole run before to compare";
  char *title = text_format("%s: %s", label, field_text(finding, "kind"));
  judgement_state(
      judgement, cell,
      (struct statement){
          .effect = effect_of(difference), .title = title, .detail = printer_text(&text), .key = key});
  free(location);
}

// Removes the leaks from the report of a run that stopped early. What a program holds when it crashes is no
// sign that it would have leaked it.
static void drop_leaks(json_t *report) {
  json_t *findings = json_object_get(report, "findings");
  for (size_t i = json_array_size(findings); i-- > 0;)
    if (field_is(json_array_get(findings, i), "kind", "leak")) json_array_remove(findings, i);
}

// States what the leak check could not see, unless that is stated as a shortfall already.
static void state_gaps(struct judgement *judgement, const struct cell *cell) {
  if (cell->check->kind != CHECK_LEAKS || *field_text(cell->result, "shortfall")) return;
  char *detail = text_copy("");
  FIELD_EACH (gap, cell->result, "unchecked")
    text_append(&detail, "%s: %s\n", field_text(gap, "what"), field_text(gap, "why"));
  if (*detail)
    judgement_state(judgement, cell,
                    (struct statement){.effect = EFFECT_PARTIAL,
                                       .title = text_copy("Out of gputally's sight"),
                                       .detail = detail});
  else
    free(detail);
}

// A run that stopped early shows neither that a finding is gone, nor how often it would have come.
void judge_findings(struct judgement *judgement, const struct cell *cell) {
  json_t *later = read_report(judgement->matrix, cell);
  json_t *earlier = read_report(judgement->matrix, cell->earlier);
  bool ran = result_ran(cell->result);
  bool ran_before = earlier && result_ran(cell->earlier->result);
  if (ran) state_gaps(judgement, cell);
  if (ran && !ran_before) drop_leaks(earlier);
  if (!earlier && ran) earlier = json_pack("{s[]}", "findings");
  struct comparison comparison = {0};
  if (earlier && later) comparison = comparison_make(earlier, later, false);
  LIST_EACH (each, comparison.all) {
    struct difference difference = *each;
    if (difference.change == CHANGE_WORSE && !(ran && ran_before)) {
      difference.change = CHANGE_UNCHANGED;
      difference.why = NULL;
    }
    if (ran || !change_is_gone(difference.change))
      state_difference(judgement, cell, difference, ran_before || difference.change != CHANGE_NEW);
  }
  if (ran && !later)
    judgement_state(
        judgement, cell,
        (struct statement){.effect = judgement_gap(cell),
                           .title = text_copy("Not compared in full: its report cannot be read")});
  comparison_free(&comparison);
  json_decref(earlier);
  json_decref(later);
}

// Another checker gives only a count of errors, which has changed if it moved by more than the tolerance.
void judge_count(struct judgement *judgement, const struct cell *cell) {
  bool has_baseline = cell_ran_before(cell);
  uint64_t now = field_count(cell->result, "errors");
  uint64_t before = has_baseline ? field_count(cell->earlier->result, "errors") : 0;
  if (!result_ran(cell->result) || (!now && !before)) return;
  double slack = cell->check->tolerance * (double)before;
  bool has_risen = (double)now > (double)before + slack;
  bool has_fallen = (double)now < (double)before - slack;

  char *counts = text_copy(text_count(now, "error").text);
  if (has_baseline)
    text_append(&counts, ", against %s before", text_count(before, "error").text);
  else
    text_append(&counts, ", with no run before to compare");

  struct difference difference = {.change = CHANGE_UNCHANGED};
  if (!before) {
    difference.change = CHANGE_NEW;
  } else if (!now) {
    difference.change = CHANGE_FIXED;
  } else if (has_risen) {
    difference.change = CHANGE_WORSE;
    difference.why = counts;
  }
  difference.finding = json_pack("{ss ss so so s{}}", "kind", "command", "severity", "error", "count",
                                 number(now ? now : before), "message", string(counts), "location");
  add_change(judgement, cell, difference);
  json_decref(difference.finding);

  struct statement statement = {.effect = EFFECT_STANDING,
                                .title = text_format("Another checker counts %s", counts),
                                .key = text_copy(cell->check->name)};
  if (has_fallen)
    statement.effect = EFFECT_FIXED;
  else if (has_risen)
    statement.effect = judgement_worsening(cell);
  judgement_state(judgement, cell, statement);
  free(counts);
}
