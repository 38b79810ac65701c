#include "tools/validate/summary.h"

#include "analyse/report/page.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/judgement.h"
#include "tools/validate/marks.h"

#include <stdlib.h>
#include <unistd.h>

enum { SCHEMA = 1, MOST_PLACES = 6 };

extern const char validation_page_script[];

// Those of its files that exist, by their paths from the output folder.
static json_t *files_json(const struct matrix *matrix, const char *folder, const struct tree *unbuilt) {
  static const char *const files[][2] = {
      {"report", "report.html"}, {"json", "report.json"}, {"trace", "trace.json"}, {"log", "log.txt"}};
  json_t *found = json_object();
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    char *path = matrix_path(matrix, unbuilt ? unbuilt->folder : folder, files[i][1]);
    if (!access(path, F_OK))
      json_object_set_new(found, files[i][0], json_string(path + strlen(matrix->output) + 1));
    free(path);
  }
  return found;
}

static json_t *with_result(json_t *object, json_t *result, json_t *files) {
  static const char *const private[] = {"key", "made", "brief", "least_peak_bytes", "rates", "peaks", "unit"};
  json_object_update(object, result);
  for (size_t i = 0; i < COUNT_OF(private); i++) json_object_del(object, private[i]);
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
    json_array_append_new(list, with_result(object, tree->result, files_json(matrix, tree->folder, NULL)));
  }
  return list;
}

static json_t *cells_json(const struct matrix *matrix) {
  json_t *list = json_array();
  LIST_EACH (cell, matrix->cells) {
    json_t *object = json_pack("{so}", "build", string(cell->tree->build->name));
    json_object_update_new(object, judgement_place(cell));
    json_array_append_new(list, with_result(object, cell->result,
                                            files_json(matrix, cell->folder,
                                                       result_ran(cell->tree->result) ? NULL : cell->tree)));
  }
  return list;
}

static void judge(struct judgement *judgement) {
  judge_exit_statuses(judgement);
  judge_histograms(judgement);
  judge_throughput(judgement);
  LIST_EACH (cell, judgement->matrix->cells) {
    if (!judgement_counts(judgement, cell)) continue;
    enum check_kind kind = cell->check->kind;
    judge_running(judgement, cell);
    if (kind == CHECK_LEAKS || kind == CHECK_KERNELS) judge_findings(judgement, cell);
    if (kind == CHECK_COMMAND) judge_count(judgement, cell);
    if (kind == CHECK_PROFILE || kind == CHECK_THROUGHPUT) judge_peak(judgement, cell);
  }
  judge_last_build(judgement);
}

static char *headline(const struct judgement *judgement) {
  size_t counts[EFFECT_COUNT];
  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
    counts[effect] = json_array_size(judgement->statements[effect]);
  char *text = counts[EFFECT_BROKEN] ? text_format("%zu broken", counts[EFFECT_BROKEN])
                                     : text_copy("Nothing found broken");
  if (counts[EFFECT_FIXED]) text_append(&text, ", %zu fixed", counts[EFFECT_FIXED]);
  if (counts[EFFECT_CHANGED]) text_append(&text, ", %zu changed", counts[EFFECT_CHANGED]);
  if (counts[EFFECT_STANDING]) text_append(&text, ", %zu wrong on both sides", counts[EFFECT_STANDING]);
  size_t cells = 0, ran = 0, partly = 0;
  LIST_EACH (cell, judgement->matrix->cells) {
    if (!judgement_counts(judgement, cell)) continue;
    cells++;
    ran += result_ran(cell->result);
    partly += result_status(cell->result) == STATUS_PARTLY_CHECKED;
  }
  text_append(&text, ". %zu of %s ran", ran, text_count(cells, "check").text);
  if (partly) text_append(&text, ", %zu of them in part", partly);
  text_append(&text, ".");
  return text;
}

json_t *summary_make(struct matrix *matrix) {
  struct judgement judgement = {matrix, .changes = json_array(), .histograms = json_array(),
                                .throughput = json_array()};
  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) judgement.statements[effect] = json_array();
  judge(&judgement);
  const char *verdict = json_array_size(judgement.statements[EFFECT_BROKEN])      ? "failed"
                        : json_array_size(judgement.statements[EFFECT_UNCHECKED]) ? "unchecked"
                                                                                  : "passed";
  json_t *statements = json_array();
  json_t *summary =
      json_pack("{si ss so so so so so so so so}", "schema", SCHEMA, "verdict", verdict, "headline",
                taken_string(headline(&judgement)), "statements", statements, "builds", builds_json(matrix),
                "cells", cells_json(matrix), "changes", judgement.changes, "histograms", judgement.histograms,
                "throughput", judgement.throughput, "rows", marks_json(matrix));
  if (!summary) memory_exhausted();
  for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) {
    json_array_extend(statements, judgement.statements[effect]);
    json_decref(judgement.statements[effect]);
  }
  table_free(&judgement.said, NULL);
  return summary;
}

void summary_write_page(const json_t *summary, FILE *out) {
  json_t *data = json_copy((json_t *)summary);
  json_object_del(data, "changes");
  page_write(out, "gputally validation", data, validation_page_script);
}

void summary_write_json(const json_t *summary, FILE *out) {
  json_t *copy = json_deep_copy(summary);
  json_object_del(copy, "rows");
  FIELD_EACH (comparison, copy, "histograms")
    FIELD_EACH (histogram, comparison, "histograms") json_object_del(histogram, "plot");
  write_document(copy, out);
}

char *summary_where(const json_t *statement) {
  char *text = text_copy("");
  FIELD_EACH (place, statement, "where") {
    if (place_index >= MOST_PLACES) continue;
    text_append(&text, "%s%s", place_index ? "; " : "", field_text(place, "place"));
    FIELD_EACH (check, place, "checks")
      text_append(&text, "%s%s", check_index ? ", " : ": ", json_string_value(check));
  }
  size_t count = json_array_size(json_object_get(statement, "where"));
  if (count > MOST_PLACES) text_append(&text, "; and %zu more", count - MOST_PLACES);
  return text;
}
