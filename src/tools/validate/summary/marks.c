#include "tools/validate/summary/marks.h"

#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/cell_findings.h"

// The errors of one part of the kernel checks, or of the whole cell if `part` is NULL.
static uint64_t errors_of(const struct cell *cell, const char *part) {
  if (part) return field_count(json_object_get(cell->result, "parts"), part);
  return field_count(cell->result, "errors");
}

// What a cell that ran under a checker or the profiler found.
static char *figures_text(const struct cell *cell, const char *part) {
  if (cell->check->kind == CHECK_PROFILE) {
    double seconds = json_number_value(json_object_get(cell->result, "run_seconds"));
    uint64_t peak = field_count(cell->result, "peak_bytes");
    return text_format("%s, %s at the peak", text_duration((uint64_t)(1e9 * seconds)).text,
                       text_bytes(peak).text);
  }
  uint64_t errors = errors_of(cell, part);
  if (!errors) return text_copy("no errors");
  return text_copy(text_count(errors, "error").text);
}

char *marks_text(const struct cell *cell, const char *part) {
  const json_t *result = cell->result;
  enum check_kind kind = cell->check->kind;
  if (result_status(result) == STATUS_DID_NOT_RUN)
    return text_format("did not run: %s", result_failure(result));
  if (!result_ran(result)) return text_copy(result_failure(result));
  if (kind == CHECK_HISTOGRAMS || kind == CHECK_THROUGHPUT) {
    const char *brief = field_text(result, "brief"); // it is set once the cell has been judged
    return text_copy(*brief ? brief : "ran");
  }
  char *text = figures_text(cell, part);
  if (kind == CHECK_KERNELS)
    text_append(&text, " in %s of launches", share_text(result_share(result)).text);
  else if (result_status(result) == STATUS_PARTLY_CHECKED)
    text_append(&text, ", but incomplete");
  return text;
}

// A cell that did not run is bad only if its build failed or it ran before. Otherwise it is doubtful.
static const char *sign_of(const struct cell *cell, const char *part) {
  const json_t *result = cell->result;
  switch (result_status(result)) {
  case STATUS_PASSED: return SIGN_GOOD;
  case STATUS_PARTLY_CHECKED: return SIGN_DOUBTFUL;
  case STATUS_FAILED:
    if (cell->check->only_warns) return SIGN_DOUBTFUL;
    if (!part || errors_of(cell, part)) return SIGN_BAD;
    // The errors are in another part of the kernel checks.
    if (result_share(result) < 1) return SIGN_DOUBTFUL;
    return SIGN_GOOD;
  case STATUS_DID_NOT_RUN:
    if (!result_ran(cell->tree->result) || cell_has_stopped_running(cell)) return SIGN_BAD;
    return SIGN_DOUBTFUL;
  default: return SIGN_BAD;
  }
}

static json_t *mark_json(const struct matrix *matrix, const struct cell *cell, const char *part) {
  size_t index = (size_t)(cell - matrix->cells.items);
  return json_pack("{ss so so}", "sign", sign_of(cell, part), "text", taken_string(marks_text(cell, part)),
                   "cell", number(index));
}

// One row of the table, with a mark or null for each build.
static json_t *row_json(const struct matrix *matrix, const struct cell *first, const char *part) {
  json_t *marks = json_array();
  const struct cell *cell = first;
  const struct cell *end = first + matrix_row_length(matrix, first);
  LIST_EACH (tree, matrix->trees) {
    if (cell < end && cell->tree == tree) {
      json_array_append_new(marks, mark_json(matrix, cell, part));
      cell++;
    } else {
      json_array_append_new(marks, json_null());
    }
  }
  return json_pack("{so so so}", "place", taken_string(cell_title(first)), "check",
                   string(part ? part : first->check->name), "marks", marks);
}

// Whether a row is shown as one for each part of the kernel checks. It is not if none of its cells ran.
static bool has_parts(const struct matrix *matrix, const struct cell *first) {
  if (first->check->kind != CHECK_KERNELS) return false;
  for (size_t i = 0; i < matrix_row_length(matrix, first); i++)
    if (result_ran(first[i].result)) return true;
  return false;
}

json_t *marks_json(const struct matrix *matrix) {
  json_t *rows = json_array();
  LIST_EACH (first, matrix->cells) {
    if (first->earlier) continue;
    if (!has_parts(matrix, first)) {
      json_array_append_new(rows, row_json(matrix, first, NULL));
      continue;
    }
    for (const char *const *part = kernel_parts; *part; part++)
      json_array_append_new(rows, row_json(matrix, first, *part));
  }
  return rows;
}
