#include "tools/validate/marks.h"

#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/cell_findings.h"

static uint64_t errors_of(const struct cell *cell, const char *part) {
  return part ? field_count(json_object_get(cell->result, "parts"), part)
              : field_count(cell->result, "errors");
}

char *marks_text(const struct cell *cell, const char *part) {
  const json_t *result = cell->result;
  enum check_kind kind = cell->check->kind;
  if (!result_ran(result))
    return text_format("%s%s", result_status(result) == STATUS_DID_NOT_RUN ? "did not run: " : "",
                       result_mishap(result));
  if (kind == CHECK_HISTOGRAMS || kind == CHECK_THROUGHPUT)
    return text_copy(*field_text(result, "brief") ? field_text(result, "brief") : "ran");
  char *text =
      kind == CHECK_PROFILE
          ? text_format(
                "%s, %s at the peak",
                text_duration((uint64_t)(1e9 * json_number_value(json_object_get(result, "run_seconds"))))
                    .text,
                text_bytes(field_count(result, "peak_bytes")).text)
      : errors_of(cell, part) ? text_copy(text_count(errors_of(cell, part), "error").text)
                              : text_copy("no errors");
  if (kind == CHECK_KERNELS)
    text_append(&text, " in %s of launches", share_text(result_share(result)).text);
  else if (result_status(result) == STATUS_PARTLY_CHECKED)
    text_append(&text, ", but incomplete");
  return text;
}

static const char *sign_of(const struct cell *cell, const char *part) {
  const json_t *result = cell->result;
  switch (result_status(result)) {
  case STATUS_PASSED: return SIGN_GOOD;
  case STATUS_PARTLY_CHECKED: return SIGN_DOUBTFUL;
  case STATUS_FAILED:
    if (cell->check->only_warns) return SIGN_DOUBTFUL;
    return !part || errors_of(cell, part) ? SIGN_BAD : result_share(result) < 1 ? SIGN_DOUBTFUL : SIGN_GOOD;
  case STATUS_DID_NOT_RUN:
    return !result_ran(cell->tree->result) || cell_has_stopped_running(cell) ? SIGN_BAD : SIGN_DOUBTFUL;
  default: return SIGN_BAD;
  }
}

static json_t *row_json(const struct matrix *matrix, const struct cell *first, const char *part) {
  json_t *marks = json_array();
  const struct cell *cell = first, *end = first + matrix_row_length(matrix, first);
  LIST_EACH (tree, matrix->trees) {
    bool is_there = cell < end && cell->tree == tree;
    json_array_append_new(marks, !is_there ? json_null()
                                           : json_pack("{ss so so}", "sign", sign_of(cell, part), "text",
                                                       taken_string(marks_text(cell, part)), "cell",
                                                       number((size_t)(cell - matrix->cells.items))));
    cell += is_there;
  }
  return json_pack("{so so so}", "place", taken_string(cell_place(first)), "check",
                   string(part ? part : first->check->name), "marks", marks);
}

json_t *marks_json(const struct matrix *matrix) {
  json_t *rows = json_array();
  LIST_EACH (first, matrix->cells) {
    if (first->earlier) continue;
    bool has_parts = false;
    for (size_t i = 0; first->check->kind == CHECK_KERNELS && i < matrix_row_length(matrix, first); i++)
      has_parts |= result_ran(first[i].result);
    if (!has_parts) json_array_append_new(rows, row_json(matrix, first, NULL));
    for (const char *const *part = kernel_parts; has_parts && *part; part++)
      json_array_append_new(rows, row_json(matrix, first, *part));
  }
  return rows;
}
