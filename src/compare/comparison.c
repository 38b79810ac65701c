#include "compare/comparison.h"

#include "base/text.h"
#include "compare/fields.h"
#include "compare/matching.h"
#include "compare/worsening.h"
#include "symbols/names.h"

#include <stdlib.h>

static bool is_complete(const json_t *report) { return !json_is_false(json_object_get(report, "complete")); }

const char *comparison_doubt(const struct comparison *comparison) {
  if (field_is(comparison->later, "verdict", "unchecked"))
    return "the new run checked nothing, or lost events";
  return is_complete(comparison->earlier) && !is_complete(comparison->later) ? "the new run is incomplete"
                                                                             : NULL;
}

static bool lacks_kernel(const json_t *report, const json_t *kernel) {
  char *bare = names_bare(field_text(kernel, "name")), *what = text_format("kernel %s", bare);
  bool lacks = !field_count(json_object_get(report, "checked"), "checked_launches");
  FIELD_EACH (entry, report, "unchecked") lacks |= field_is(entry, "what", what);
  free(what);
  free(bare);
  return lacks;
}

// A finding is fixed only if the new run would have shown it.
static const char *why_not_fixed(const struct comparison *comparison, const json_t *finding) {
  const json_t *kernel = json_object_get(finding, "kernel");
  const char *doubt = comparison_doubt(comparison);
  if (!doubt && json_is_object(kernel) && lacks_kernel(comparison->later, kernel))
    return "the new run did not look inside its kernel";
  return doubt;
}

static int in_order(const void *left, const void *right) {
  const struct difference *a = left, *b = right;
  return a->change != b->change ? (int)a->change - (int)b->change
                                : (a->index > b->index) - (a->index < b->index);
}

struct comparison comparison_make(json_t *earlier, json_t *later, bool with_notes) {
  struct comparison comparison = {json_incref(earlier), json_incref(later), {0}};
  json_t *old = json_object_get(earlier, "findings");
  bool *is_matched = memory_zeroed(json_array_size(old) + 1);
  long *matches = matching_find(earlier, later);
  FIELD_EACH (finding, later, "findings") {
    json_t *match = matches[finding_index] < 0 ? NULL : json_array_get(old, (size_t)matches[finding_index]);
    if (field_is(finding, "severity", "note") && !with_notes) continue;
    if (match) is_matched[matches[finding_index]] = true;
    char *why = match ? worsening_of(match, finding) : NULL;
    *LIST_ADD(comparison.all) = (struct difference){!match ? CHANGE_NEW
                                                    : why  ? CHANGE_WORSE
                                                           : CHANGE_UNCHANGED,
                                                    finding, match, finding_index, why};
  }
  FIELD_EACH (finding, earlier, "findings") {
    if (is_matched[finding_index] || (field_is(finding, "severity", "note") && !with_notes)) continue;
    char *why = text_copy(why_not_fixed(&comparison, finding));
    *LIST_ADD(comparison.all) =
        (struct difference){why ? CHANGE_UNKNOWN : CHANGE_FIXED, finding, NULL, finding_index, why};
  }
  free(matches);
  free(is_matched);
  LIST_SORT(comparison.all, in_order);
  return comparison;
}

size_t comparison_count(const struct comparison *comparison, enum change change) {
  size_t count = 0;
  LIST_EACH (difference, comparison->all) count += difference->change == change;
  return count;
}

bool comparison_fails(const struct comparison *comparison, struct failing failing) {
  LIST_EACH (difference, comparison->all) {
    const json_t *object = difference->finding;
    struct finding finding = {.severity = severity_named(field_text(object, "severity")),
                              .rate.count = json_is_object(json_object_get(object, "growth"))};
    bool is_known = kind_named(field_text(object, "kind"), &finding.kind);
    if ((difference->change == CHANGE_NEW || difference->change == CHANGE_WORSE) &&
        (is_known ? finding_counts(&finding, failing) : failing.severities >> finding.severity & 1))
      return true;
  }
  return false;
}

void comparison_free(struct comparison *comparison) {
  LIST_EACH (difference, comparison->all) free(difference->why);
  free(comparison->all.items);
  json_decref(comparison->earlier);
  json_decref(comparison->later);
}
