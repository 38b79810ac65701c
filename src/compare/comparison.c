#include "compare/comparison.h"

#include "base/text.h"
#include "compare/fields.h"
#include "compare/matching.h"
#include "compare/worsening.h"
#include "compare/wrappers.h"
#include "symbols/names.h"

#include <stdlib.h>

static bool is_complete(const json_t *report) { return !json_is_false(json_object_get(report, "complete")); }

const char *comparison_doubt(const struct comparison *comparison) {
  if (field_is(comparison->later, "verdict", "unchecked"))
    return "the new run checked nothing, or lost events";
  if (field_count(comparison->later, "missing_ranks") > field_count(comparison->earlier, "missing_ranks"))
    return "the new run lacks some of its ranks";
  return is_complete(comparison->earlier) && !is_complete(comparison->later) ? "the new run is incomplete"
                                                                             : NULL;
}

static uint64_t checked(const json_t *report, const char *name) {
  return field_count(json_object_get(report, "checked"), name);
}

static bool lacks_kernel(const json_t *report, const json_t *kernel) {
  char *bare = names_bare(field_text(kernel, "name")), *what = text_format("kernel %s", bare);
  bool lacks = false;
  FIELD_EACH (entry, report, "unchecked") lacks |= field_is(entry, "what", what);
  free(what);
  free(bare);
  return lacks;
}

// A finding is fixed only if the new run would have shown it.
static const char *why_not_fixed(const struct comparison *comparison, const json_t *finding) {
  const json_t *kernel = json_object_get(finding, "kernel"), *later = comparison->later;
  bool needs_kernels = json_is_object(kernel) || field_is(finding, "kind", "uninitialized-read") ||
                       field_is(finding, "kind", "unused-memory");
  if (comparison_doubt(comparison)) return comparison_doubt(comparison);
  if (needs_kernels && (!checked(later, "checked_launches") || lacks_kernel(later, kernel)))
    return "the new run did not look inside its kernel";
  if (field_is(finding, "kind", "api-error") && field_is(comparison->earlier, "api_errors", "all") &&
      !field_is(later, "api_errors", "all"))
    return "the new run was made without --api-errors all";
  return NULL;
}

static int in_order(const void *left, const void *right) {
  const struct difference *a = left, *b = right;
  return a->change != b->change ? (int)a->change - (int)b->change
                                : (a->index > b->index) - (a->index < b->index);
}

// `is_paired` and `is_matched` are as for wrappers_find_earlier.
static struct difference difference_of(const struct comparison *comparison, json_t *finding, long pair,
                                       const bool *is_paired, bool *is_matched) {
  json_t *match =
      pair < 0 ? wrappers_find_earlier(comparison->earlier, is_paired, is_matched, finding)
               : json_incref(json_array_get(json_object_get(comparison->earlier, "findings"), (size_t)pair));
  if (!match) return (struct difference){CHANGE_NEW, .finding = finding};
  if (pair >= 0) is_matched[pair] = true;
  json_t *alike = pair < 0 ? wrappers_unwrapped(finding) : json_incref(finding);
  char *why = worsening_of(match, alike, checked(comparison->later, "threads"));
  json_decref(alike);
  json_decref(match);
  return (struct difference){why ? CHANGE_WORSE : CHANGE_UNCHANGED, finding, .why = why};
}

struct comparison comparison_make(json_t *earlier, json_t *later, bool with_notes) {
  struct comparison comparison = {json_incref(earlier), json_incref(later), {0}};
  size_t count = json_array_size(json_object_get(earlier, "findings"));
  bool *is_matched = memory_zeroed(count + 1), *is_paired = memory_zeroed(count + 1);
  long *matches = matching_find(earlier, later);
  FIELD_EACH (finding, later, "findings")
    if (matches[finding_index] >= 0) is_paired[matches[finding_index]] = true;
  FIELD_EACH (finding, later, "findings") {
    if (field_is(finding, "severity", "note") && !with_notes) continue;
    struct difference *difference = LIST_ADD(comparison.all);
    *difference = difference_of(&comparison, finding, matches[finding_index], is_paired, is_matched);
    difference->index = finding_index;
  }
  FIELD_EACH (finding, earlier, "findings") {
    if (is_matched[finding_index] || (field_is(finding, "severity", "note") && !with_notes)) continue;
    char *why = text_copy(why_not_fixed(&comparison, finding));
    *LIST_ADD(comparison.all) =
        (struct difference){why ? CHANGE_UNKNOWN : CHANGE_FIXED, finding, finding_index, why};
  }
  free(matches);
  free(is_paired);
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
