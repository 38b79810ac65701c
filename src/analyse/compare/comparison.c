#include "analyse/compare/comparison.h"

#include "analyse/compare/matching.h"
#include "analyse/compare/visibility.h"
#include "analyse/compare/worsening.h"
#include "analyse/compare/wrappers.h"
#include "base/json/fields.h"
#include "base/text.h"

#include <stdlib.h>

bool change_is_gone(enum change change) {
  return change == CHANGE_FIXED || change == CHANGE_UNSEEN || change == CHANGE_SUPPRESSED;
}

char *comparison_doubt(const struct comparison *comparison) {
  enum shortfall shortfall = shortfall_gravest(visibility_shortfalls(comparison->later));
  if (shortfall != SHORTFALL_NONE) return text_format("in the new run, %s", shortfall_sentence(shortfall));
  if (!visibility_newly_fails(comparison->earlier, comparison->later)) return NULL;
  return text_format("in the new run, %s", field_text(comparison->later, "program_failure"));
}

// The report of release 0.1.0 says how many findings each rule hid, but not which.
static bool hides_unlisted_findings(const json_t *report) {
  if (json_object_get(report, "suppressed_findings")) return false;
  FIELD_EACH (rule, report, "suppressed")
    if (field_count(rule, "findings")) return true;
  return false;
}

// For each of the findings, whether the report's suppressions hide its like. Released with free().
static bool *find_suppressed(const json_t *report, json_t *findings) {
  json_t *wanted = json_pack("{sO}", "findings", findings);
  json_t *hidden = json_pack("{sO?}", "findings", json_object_get(report, "suppressed_findings"));
  bool *is_suppressed = memory_zeroed(json_array_size(findings) + 1);
  long *matches = matching_find(wanted, hidden);
  FIELD_EACH (finding, hidden, "findings")
    if (matches[finding_index] >= 0) is_suppressed[matches[finding_index]] = true;
  free(matches);
  json_decref(hidden);
  json_decref(wanted);
  return is_suppressed;
}

// A finding is fixed only if the new run would have shown it.
static void add_gone(struct comparison *comparison, json_t *gone) {
  bool *is_suppressed = find_suppressed(comparison->later, gone);
  bool may_be_suppressed = hides_unlisted_findings(comparison->later);
  size_t index;
  json_t *finding;
  json_array_foreach (gone, index, finding) {
    struct difference difference = {CHANGE_SUPPRESSED, finding, index, NULL};
    if (is_suppressed[index]) {
      difference.why = text_copy("it is still there, and a suppression hides it");
    } else {
      difference.why = may_be_suppressed
                           ? text_copy("a suppression may hide it")
                           : visibility_why_unseen(comparison->earlier, comparison->later, finding);
      difference.change = difference.why ? CHANGE_UNSEEN : CHANGE_FIXED;
    }
    *LIST_ADD(comparison->all) = difference;
  }
  free(is_suppressed);
}

static int in_order(const void *left, const void *right) {
  const struct difference *a = left, *b = right;
  return a->change != b->change ? (int)a->change - (int)b->change
                                : (a->index > b->index) - (a->index < b->index);
}

// `unpaired` and `is_matched` are as for wrappers_find_earlier.
static struct difference difference_of(const struct comparison *comparison, json_t *finding, long pair,
                                       const struct unpaired *unpaired, bool *is_matched) {
  json_t *match =
      pair < 0 ? wrappers_find_earlier(unpaired, is_matched, finding)
               : json_incref(json_array_get(json_object_get(comparison->earlier, "findings"), (size_t)pair));
  if (!match) return (struct difference){CHANGE_NEW, .finding = finding};
  if (pair >= 0) is_matched[pair] = true;
  json_t *alike = pair < 0 ? wrappers_unwrapped(finding) : json_incref(finding);
  char *why =
      worsening_of(match, alike, field_count(json_object_get(comparison->later, "checked"), "threads"));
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
  struct unpaired unpaired = wrappers_index(earlier, is_paired);
  FIELD_EACH (finding, later, "findings") {
    if (field_is(finding, "severity", "note") && !with_notes) continue;
    struct difference *difference = LIST_ADD(comparison.all);
    *difference = difference_of(&comparison, finding, matches[finding_index], &unpaired, is_matched);
    difference->index = finding_index;
  }
  json_t *gone = json_array();
  FIELD_EACH (finding, earlier, "findings")
    if (!is_matched[finding_index] && (with_notes || !field_is(finding, "severity", "note")))
      json_array_append(gone, finding);
  add_gone(&comparison, gone);
  json_decref(gone);
  free(matches);
  wrappers_index_free(&unpaired);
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

static bool has_failures(const struct comparison *comparison, struct failing failing) {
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

struct evidence comparison_evidence(const struct comparison *comparison, struct failing failing) {
  const json_t *later = comparison->later;
  unsigned shortfalls = visibility_shortfalls(later);
  if (visibility_newly_fails(comparison->earlier, later)) shortfalls |= shortfall_bit(SHORTFALL_CUT_SHORT);
  bool checks_kernels =
      json_is_number(json_object_get(json_object_get(later, "checked"), "checked_launches"));
  if ((failing.kinds & KINDS_OF_KERNEL_CHECKS) && !checks_kernels)
    shortfalls |= shortfall_bit(SHORTFALL_CHECK);
  // That events were lost was the run's trouble. To a comparison, the run is one that was cut short.
  if (shortfalls & shortfall_bit(SHORTFALL_EVENTS_LOST)) shortfalls = shortfall_bit(SHORTFALL_CUT_SHORT);
  return (struct evidence){.has_failures = has_failures(comparison, failing), .shortfalls = shortfalls};
}

void comparison_free(struct comparison *comparison) {
  LIST_EACH (difference, comparison->all) free(difference->why);
  free(comparison->all.items);
  json_decref(comparison->earlier);
  json_decref(comparison->later);
}
