#include "tools/validate/summary/summary.h"

#include "analyse/report/page.h"
#include "base/invariant.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/judge/judgement.h"
#include "tools/validate/summary/links.h"
#include "tools/validate/summary/marks.h"

#include <stdlib.h>
#include <unistd.h>

enum { SCHEMA = 1, MOST_LISTED = 6 };

extern const char validation_page_script[];

// The reports and the log that exist in a cell's or a build's folder, by their paths from the output folder.
static json_t *files_json(const struct matrix *matrix, const char *folder) {
  static const struct {
    const char *key, *name;
  } files[] = {
      {"report", "report.html"}, {"json", "report.json"}, {"trace", "trace.json"}, {"log", "log.txt"}};
  json_t *found = json_object();
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    char *path = matrix_path(matrix, folder, files[i].name);
    if (!access(path, F_OK))
      json_object_set_new(found, files[i].key, json_string(path + strlen(matrix->output) + 1));
    free(path);
  }
  return found;
}

// Adds a result's fields to `object`, but for those that only serve resuming and judging. Takes over `files`.
static json_t *with_result(json_t *object, json_t *result, json_t *files) {
  static const char *const internal[] = {"key",   "made",  "brief", "least_peak_bytes",
                                         "rates", "peaks", "unit"};
  json_object_update(object, result);
  for (size_t i = 0; i < COUNT_OF(internal); i++) json_object_del(object, internal[i]);
  json_object_set_new(object, "files", files);
  return object;
}

static json_t *builds_json(const struct matrix *matrix) {
  json_t *list = json_array();
  LIST_EACH (tree, matrix->trees) {
    json_t *revisions = json_array();
    LIST_EACH (revision, tree->build->revisions)
      json_array_append_new(revisions, json_pack("{so so}", "name", string(revision->name), "commit",
                                                 string(revision->commit)));
    json_t *object = json_pack("{so so so}", "name", string(tree->build->name), "path", string(tree->path),
                               "revisions", revisions);
    json_array_append_new(list, with_result(object, tree->result, files_json(matrix, tree->folder)));
  }
  return list;
}

static json_t *cells_json(const struct matrix *matrix) {
  json_t *list = json_array();
  LIST_EACH (cell, matrix->cells) {
    json_t *object = json_pack("{so}", "build", string(cell->tree->build->name));
    json_object_update_new(object, judgement_cell_json(cell));
    // If its build failed, the build's log is the one to read.
    const char *folder = result_ran(cell->tree->result) ? cell->folder : cell->tree->folder;
    json_array_append_new(list, with_result(object, cell->result, files_json(matrix, folder)));
  }
  return list;
}

// Makes all statements. The first three judges come first, because they can change a cell's status.
static void judge(struct judgement *judgement) {
  judge_exit_statuses(judgement);
  judge_histograms(judgement);
  judge_throughput(judgement);
  LIST_EACH (cell, judgement->matrix->cells) {
    if (!judgement_is_about(judgement, cell)) continue;
    judge_running(judgement, cell);
    switch (cell->check->kind) {
    case CHECK_LEAKS:
    case CHECK_KERNELS: judge_findings(judgement, cell); break;
    case CHECK_COMMAND: judge_count(judgement, cell); break;
    case CHECK_PROFILE:
    case CHECK_THROUGHPUT: judge_peak(judgement, cell); break;
    case CHECK_HISTOGRAMS: break;
    }
  }
  judge_last_build(judgement);
}

// One line that counts the statements, and the checks that ran.
static char *headline(const struct judgement *judgement) {
  size_t counts[EFFECT_COUNT];
  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
    counts[effect] = json_array_size(judgement->statements[effect]);
  char *text;
  if (counts[EFFECT_BROKEN])
    text = text_format("%zu broken", counts[EFFECT_BROKEN]);
  else
    text = text_copy("Nothing found broken");
  if (counts[EFFECT_FIXED]) text_append(&text, ", %zu fixed", counts[EFFECT_FIXED]);
  if (counts[EFFECT_CHANGED]) text_append(&text, ", %zu changed", counts[EFFECT_CHANGED]);
  if (counts[EFFECT_STANDING]) text_append(&text, ", %zu wrong on both sides", counts[EFFECT_STANDING]);
  size_t cells = 0;
  size_t ran = 0;
  size_t partly = 0;
  LIST_EACH (cell, judgement->matrix->cells) {
    if (!judgement_is_about(judgement, cell)) continue;
    cells++;
    ran += result_ran(cell->result);
    partly += result_status(cell->result) == STATUS_PARTLY_CHECKED;
  }
  text_append(&text, ". %zu of %s ran", ran, text_count(cells, "check").text);
  if (partly) text_append(&text, ", %zu of them in part", partly);
  text_append(&text, ".");
  return text;
}

static const char *verdict_of(const struct judgement *judgement) {
  if (json_array_size(judgement->statements[EFFECT_BROKEN])) return "failed";
  if (json_array_size(judgement->statements[EFFECT_UNCHECKED])) return "unchecked";
  return "passed";
}

json_t *summary_make(struct matrix *matrix) {
  LIST_EACH (cell, matrix->cells) ASSERT(cell->result && cell->tree->result);
  struct judgement judgement = {
      .matrix = matrix, .changes = json_array(), .histograms = json_array(), .throughput = json_array()};
  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) judgement.statements[effect] = json_array();
  judge(&judgement);

  json_t *statements = json_array();
  for (size_t i = 0; i < EFFECT_COUNT; i++)
    json_array_extend(statements, judgement.statements[effects_in_order[i]]);
  json_t *summary = json_pack("{si ss}", "schema", SCHEMA, "verdict", verdict_of(&judgement));
  if (!summary) memory_exhausted();
  json_object_set_new(summary, "headline", taken_string(headline(&judgement)));
  json_object_set_new(summary, "statements", statements);
  json_object_set_new(summary, "builds", builds_json(matrix));
  json_object_set_new(summary, "cells", cells_json(matrix));
  json_object_set_new(summary, "changes", judgement.changes);
  json_object_set_new(summary, "histograms", judgement.histograms);
  json_object_set_new(summary, "throughput", judgement.throughput);
  json_object_set_new(summary, "rows", marks_json(matrix));
  json_object_set_new(summary, "base_url", string(matrix->base_url));
  links_add_to_marks(summary);

  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) json_decref(judgement.statements[effect]);
  table_free(&judgement.stated, NULL);
  return summary;
}

void summary_write_page(const json_t *summary, FILE *out) {
  json_t *data = json_copy((json_t *)summary);
  json_object_del(data, "changes");
  json_object_del(data, "base_url");
  page_write(out, "gputally validation", data, validation_page_script);
}

void summary_write_json(const json_t *summary, FILE *out) {
  json_t *copy = json_deep_copy(summary);
  json_object_del(copy, "rows");
  json_object_del(copy, "base_url");
  FIELD_EACH (comparison, copy, "histograms") {
    json_object_del(comparison, "other_builds");
    FIELD_EACH (histogram, comparison, "histograms") json_object_del(histogram, "plot");
  }
  write_document(copy, out);
}

char *summary_where(const json_t *statement) {
  char *text = text_copy("");
  FIELD_EACH (entry, statement, "where") {
    if (entry_index >= MOST_LISTED) continue;
    if (entry_index) text_append(&text, "; ");
    text_append(&text, "%s", field_text(entry, "place"));
    FIELD_EACH (check, entry, "checks")
      text_append(&text, "%s%s", check_index ? ", " : ": ", json_string_value(check));
  }
  size_t count = json_array_size(json_object_get(statement, "where"));
  if (count > MOST_LISTED) text_append(&text, "; and %zu more", count - MOST_LISTED);
  return text;
}
