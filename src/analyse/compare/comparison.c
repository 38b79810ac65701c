#include "analyse/compare/comparison.h"

#include "analyse/compare/matching.h"
#include "analyse/compare/visibility.h"
#include "analyse/compare/worsening.h"
#include "analyse/compare/wrappers.h"
#include "analyse/findings/suppressions.h"
#include "base/invariant.h"
#include "base/json/fields.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>

bool change_is_bad(enum change change) { return change == CHANGE_NEW || change == CHANGE_WORSE; }

bool change_is_gone(enum change change) {
  return change == CHANGE_FIXED || change == CHANGE_UNSEEN || change == CHANGE_SUPPRESSED;
}

char *comparison_doubt(const struct comparison *comparison) {
  enum shortfall shortfall = shortfall_gravest(visibility_shortfalls(comparison->later));
  if (shortfall != SHORTFALL_NONE) return text_format("in the new run, %s", shortfall_sentence(shortfall));
  if (!visibility_newly_fails(comparison->earlier, comparison->later)) return NULL;
  return text_format("in the new run, %s", field_text(comparison->later, "program_failure"));
}

// Whether a suppression may have hidden the finding without the report's listing it. A report of release
// 0.1.0 says how many findings each rule hid, but not which, so any rule for the finding's kind may have.
static bool may_be_hidden_unlisted(const json_t *report, const json_t *finding) {
  if (json_object_get(report, "suppressed_findings")) return false;
  const char *kind = field_text(finding, "kind");
  FIELD_EACH (rule, report, "suppressed")
    if (field_count(rule, "findings") && suppressions_rule_covers_kind(field_text(rule, "rule"), kind))
      return true;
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

// Adds the findings that only the earlier report has. One is fixed only if the new run would have shown it.
static void add_gone(struct comparison *comparison, json_t *gone) {
  bool *is_suppressed = find_suppressed(comparison->later, gone);
  size_t index;
  json_t *finding;
  json_array_foreach (gone, index, finding) {
    struct difference difference = {.finding = finding, .index = index};
    if (is_suppressed[index]) {
      difference.change = CHANGE_SUPPRESSED;
      difference.why = text_copy("it is still there, and a suppression hides it");
    } else if (may_be_hidden_unlisted(comparison->later, finding)) {
      difference.change = CHANGE_UNSEEN;
      difference.why = text_copy("a suppression may hide it");
    } else {
      difference.why = visibility_why_unseen(comparison->earlier, comparison->later, finding);
      difference.change = difference.why ? CHANGE_UNSEEN : CHANGE_FIXED;
    }
    *LIST_ADD(comparison->all) = difference;
  }
  free(is_suppressed);
}

static int in_listing_order(const void *left, const void *right) {
  static const int position[] = {[CHANGE_NEW] = 1,    [CHANGE_WORSE] = 2,      [CHANGE_FIXED] = 3,
                                 [CHANGE_UNSEEN] = 4, [CHANGE_SUPPRESSED] = 5, [CHANGE_UNCHANGED] = 6};
  const struct difference *a = left;
  const struct difference *b = right;
  if (a->change != b->change) return position[a->change] - position[b->change];
  return order_ascending(a->index, b->index);
}

// Compares two findings that are the same one. The caller fills in which finding that is.
static struct difference worse_or_unchanged(const struct comparison *comparison, const json_t *earlier,
                                            const json_t *later) {
  uint64_t threads = field_count(json_object_get(comparison->later, "checked"), "threads");
  char *why = worsening_of(earlier, later, threads);
  return (struct difference){.change = why ? CHANGE_WORSE : CHANGE_UNCHANGED, .why = why};
}

// A finding that has no pair is new, unless it has only moved into or out of a wrapper.
static struct difference difference_of_unpaired(const struct comparison *comparison, json_t *finding,
                                                const struct unpaired *unpaired, bool *is_matched) {
  json_t *earlier = wrappers_find_earlier(unpaired, is_matched, finding);
  if (!earlier) return (struct difference){.change = CHANGE_NEW};
  json_t *later = wrappers_unwrapped(finding);
  struct difference difference = worse_or_unchanged(comparison, earlier, later);
  json_decref(later);
  json_decref(earlier);
  return difference;
}

static bool is_compared(const json_t *finding, bool with_notes) {
  return with_notes || !field_is(finding, "severity", "note");
}

// Adds the later report's findings. Sets `is_matched` for each earlier finding that accounts for one of them.
static void add_present(struct comparison *comparison, bool with_notes, bool *is_matched) {
  const json_t *earlier_findings = json_object_get(comparison->earlier, "findings");
  long *pairs = matching_find(comparison->earlier, comparison->later);
  bool *is_paired = memory_zeroed(json_array_size(earlier_findings) + 1);
  FIELD_EACH (finding, comparison->later, "findings") {
    long pair = pairs[finding_index];
    if (pair < 0) continue;
    ASSERT(!is_paired[pair]);
    is_paired[pair] = true;
  }
  struct unpaired unpaired = wrappers_index(comparison->earlier, is_paired);

  FIELD_EACH (finding, comparison->later, "findings") {
    if (!is_compared(finding, with_notes)) continue;
    long pair = pairs[finding_index];
    struct difference difference;
    if (pair >= 0) {
      is_matched[pair] = true;
      difference = worse_or_unchanged(comparison, json_array_get(earlier_findings, (size_t)pair), finding);
    } else {
      difference = difference_of_unpaired(comparison, finding, &unpaired, is_matched);
    }
    difference.finding = finding;
    difference.index = finding_index;
    *LIST_ADD(comparison->all) = difference;
  }
  wrappers_index_free(&unpaired);
  free(is_paired);
  free(pairs);
}

struct comparison comparison_make(json_t *earlier, json_t *later, bool with_notes) {
  struct comparison comparison = {.earlier = json_incref(earlier), .later = json_incref(later)};
  bool *is_matched = memory_zeroed(json_array_size(json_object_get(earlier, "findings")) + 1);
  add_present(&comparison, with_notes, is_matched);
  json_t *gone = json_array();
  FIELD_EACH (finding, earlier, "findings")
    if (!is_matched[finding_index] && is_compared(finding, with_notes)) json_array_append(gone, finding);
  add_gone(&comparison, gone);
  json_decref(gone);
  free(is_matched);
  LIST_SORT(comparison.all, in_listing_order);
  return comparison;
}

size_t comparison_count(const struct comparison *comparison, enum change change) {
  size_t count = 0;
  LIST_EACH (difference, comparison->all)
    if (difference->change == change) count++;
  return count;
}

// finding_counts for a finding of a JSON report. A kind from a later release counts by its severity alone.
static bool counts(const json_t *object, struct failing failing) {
  struct finding finding = {.severity = severity_named(field_text(object, "severity"))};
  if (json_is_object(json_object_get(object, "growth"))) finding.rate.count = 1; // any rate makes it grow
  if (!kind_named(field_text(object, "kind"), &finding.kind))
    return failing.severities & severity_bit(finding.severity);
  return finding_counts(&finding, failing);
}

static bool has_failures(const struct comparison *comparison, struct failing failing) {
  LIST_EACH (difference, comparison->all)
    if (change_is_bad(difference->change) && counts(difference->finding, failing)) return true;
  return false;
}

struct evidence comparison_evidence(const struct comparison *comparison, struct failing failing) {
  const json_t *later = comparison->later;
  unsigned shortfalls = visibility_shortfalls(later);
  if (visibility_newly_fails(comparison->earlier, later)) shortfalls |= shortfall_bit(SHORTFALL_CUT_SHORT);
  bool checks_kernels =
      json_is_number(json_object_get(json_object_get(later, "checked"), "checked_launches"));
  if ((failing.kinds & kinds_with(NEEDS_KERNEL_CHECKS)) && !checks_kernels)
    shortfalls |= shortfall_bit(SHORTFALL_CHECK);
  // Lost events made the run itself exit with 125. A comparison has had no such trouble, so it treats the run
  // as one that was cut short.
  if (shortfalls & shortfall_bit(SHORTFALL_EVENTS_LOST)) shortfalls = shortfall_bit(SHORTFALL_CUT_SHORT);
  return (struct evidence){.has_failures = has_failures(comparison, failing), .shortfalls = shortfalls};
}

void comparison_free(struct comparison *comparison) {
  LIST_EACH (difference, comparison->all) free(difference->why);
  free(comparison->all.items);
  json_decref(comparison->earlier);
  json_decref(comparison->later);
}
