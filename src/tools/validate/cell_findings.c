#include "tools/validate/cell_findings.h"

#include "analyse/findings/kinds.h"
#include "base/json/fields.h"

enum kernel_part { PART_BOUNDS, PART_INITIALISATION, PART_BARRIERS };

const char *const kernel_parts[] = {
    [PART_BOUNDS] = "bounds", [PART_INITIALISATION] = "initialisation", [PART_BARRIERS] = "barriers", NULL};

static bool has_trait(const json_t *finding, enum kind_trait trait) {
  enum kind kind;
  return kind_named(field_text(finding, "kind"), &kind) && kind_has(kind, trait);
}

// The entry of kernel_parts that a finding counts towards, or NULL.
static const char *part_of(const json_t *finding) {
  if (has_trait(finding, IS_ABOUT_BOUNDS)) return kernel_parts[PART_BOUNDS];
  if (has_trait(finding, IS_ABOUT_INITIALISATION)) return kernel_parts[PART_INITIALISATION];
  if (has_trait(finding, IS_ABOUT_BARRIERS)) return kernel_parts[PART_BARRIERS];
  return NULL;
}

// Whether a finding belongs to this cell. A leaks cell has all that its run found. A kernels cell leaves to
// the leaks cell, if there is one, what can be found without looking inside kernels.
static bool is_own(const struct cell *cell, const json_t *finding) {
  if (cell->check->kind != CHECK_KERNELS) return cell->check->kind == CHECK_LEAKS;
  bool needs_kernels =
      json_is_object(json_object_get(finding, "kernel")) || has_trait(finding, NEEDS_KERNEL_CHECKS);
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
