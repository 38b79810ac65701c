#include "tools/validate/cell_findings.h"

#include "base/json/fields.h"

const char *const kernel_parts[] = {"bounds", "initialisation", "barriers", NULL};

static const char *part_of(const json_t *finding) {
  static const struct {
    const char *kind;
    size_t part;
  } kinds[] = {{"out-of-bounds", 0},
               {"use-after-free", 0},
               {"misaligned-access", 0},
               {"uninitialized-read", 1},
               {"barrier-misuse", 2}};
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (field_is(finding, "kind", kinds[i].kind)) return kernel_parts[kinds[i].part];
  return NULL;
}

static bool is_own(const struct cell *cell, const json_t *finding) {
  if (cell->check->kind != CHECK_KERNELS) return cell->check->kind == CHECK_LEAKS;
  bool needs_kernels =
      json_is_object(json_object_get(finding, "kernel")) || field_is(finding, "kind", "uninitialized-read");
  return part_of(finding) && (needs_kernels || !workflow_find_check(cell->workflow, CHECK_LEAKS));
}

void cell_keep_own_findings(const struct cell *cell, json_t *report) {
  json_t *own = json_array();
  FIELD_EACH (finding, report, "findings")
    if (is_own(cell, finding)) json_array_append(own, finding);
  json_object_set_new(report, "findings", own);
}

size_t report_count_errors(const json_t *report, const char *part) {
  size_t count = 0;
  FIELD_EACH (finding, report, "findings")
    count += field_is(finding, "severity", "error") && (!part || part_of(finding) == part);
  return count;
}
