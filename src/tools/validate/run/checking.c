// Runs one cell: under gputally, under another checker, or bare for its histograms.
#include "analyse/compare/visibility.h"
#include "analyse/findings/verdict.h"
#include "base/clock.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/cell_findings.h"
#include "tools/validate/run/attempt.h"
#include "tools/validate/run/logs.h"
#include "tools/validate/run/store.h"

#include <stdlib.h>

enum { MOST_UNCHECKED = 20 };

// How compute-sanitizer says that the program failed, as opposed to having errors.
static const char program_failed[] =
    "^=+ Target application returned an error|^=+ Error: process didn't terminate successfully";

static void run_steps(struct attempt *attempt, const arguments *prefix) {
  LIST_EACH (step, attempt->cell->workflow->steps)
    if (result_ran(attempt->result)) attempt_note(attempt, step, attempt_step(attempt, step, prefix));
}

// Runs one step under another checker, and returns the counts of errors that it printed. A checker may exit
// with a status of its own for those errors, which is then no crash.
static struct log_matches run_checker_step(struct attempt *attempt, const struct step *step,
                                           const arguments *prefix) {
  const char *log = attempt->runner.log;
  struct command_end ending = attempt_step(attempt, step, prefix);
  struct log_matches found = {0};
  if (step->is_checked) found = log_search(log, attempt->output_start, attempt->cell->check->pattern);
  bool has_failed = log_search(log, attempt->output_start, program_failed).count;
  if (ending.kind == ENDED_WITH_STATUS && found.sum > 0 && !has_failed)
    json_object_set_new(attempt->result, "exit_status", json_integer(ending.code));
  else
    attempt_note(attempt, step, ending);
  if (has_failed && result_ran(attempt->result))
    result_set(attempt->result, STATUS_CRASHED, NULL, text_copy("the checker says that the program failed"));
  return found;
}

// Runs the steps under another checker, and adds up the errors that it counts.
static void run_checker(struct attempt *attempt) {
  const struct check *check = attempt->cell->check;
  arguments prefix = {0};
  command_add_to(&prefix, &check->checker, &attempt->values);
  // Otherwise Valgrind would check a script's shell, and not its programs.
  static const struct assignment follows = {"VALGRIND_OPTS", "--trace-children=yes $VALGRIND_OPTS"};
  runner_add_variable(&attempt->runner, &follows, &attempt->values);
  struct log_matches all = {0};
  bool lacks_a_count = false;
  LIST_EACH (step, attempt->cell->workflow->steps) {
    if (!result_ran(attempt->result)) break;
    struct log_matches found = run_checker_step(attempt, step, &prefix);
    if (step->is_checked && (!found.count || found.has_unread)) lacks_a_count = true;
    all.count += found.count;
    all.sum += found.sum;
  }
  arguments_free(&prefix);

  uint64_t errors = 0;
  if (all.sum > 0 && all.sum < 1e18) errors = (uint64_t)all.sum;
  json_object_set_new(attempt->result, "errors", number(errors));
  if (!result_ran(attempt->result)) return;
  static const char lacking[] = "the checker printed no count for one of the steps";
  if (all.count && lacks_a_count) json_object_set_new(attempt->result, "shortfall", json_string(lacking));
  if (!all.count)
    result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_NOTHING,
               text_format("the checker printed no count of errors that matches %s", check->pattern));
  else if (all.sum > 0)
    result_set(attempt->result, STATUS_FAILED, NULL, NULL);
  else if (lacks_a_count)
    result_set(attempt->result, STATUS_PARTLY_CHECKED, NULL, text_copy(lacking));
}

// Returns `text`, followed by the report's first unchecked item whose name begins with `start`, and the
// reason for it.
static char *with_first_gap(const char *text, const json_t *report, const char *start) {
  FIELD_EACH (gap, report, "unchecked")
    if (text_starts_with(field_text(gap, "what"), start))
      return text_format("%s; %s: %s", text, field_text(gap, "what"), field_text(gap, "why"));
  return text_copy(text);
}

// Copies from the report into the result the figures that the summary shows.
static void copy_figures(const struct cell *cell, const json_t *report, json_t *result) {
  json_t *checked = json_object_get(report, "checked");
  json_t *gaps = json_array();
  json_t *parts = json_object();
  FIELD_EACH (gap, report, "unchecked")
    if (gap_index < MOST_UNCHECKED) json_array_append(gaps, gap);
  json_object_update_new(
      result, json_pack("{so so so sO?}", "errors", number(report_count_errors(report, NULL)), "unchecked",
                        gaps, "peak_bytes", number(field_count(json_object_get(report, "peak"), "bytes")),
                        "run_seconds", json_object_get(report, "seconds")));
  for (const char *const *part = kernel_parts; *part; part++)
    json_object_set_new(parts, *part, number(report_count_errors(report, *part)));
  if (cell->check->kind == CHECK_KERNELS)
    json_object_update_new(result, json_pack("{sO so so}", "parts", parts, "launches",
                                             number(field_count(checked, "launches")), "checked_launches",
                                             number(field_count(checked, "checked_launches"))));
  json_decref(parts);
}

// The gravest reason why the report is no pass, with an example; or NULL.
static char *describe_shortfall(const json_t *report) {
  enum shortfall shortfall = shortfall_gravest(visibility_shortfalls(report));
  if (shortfall == SHORTFALL_NONE) return NULL;
  const char *sentence = shortfall_sentence(shortfall);
  FIELD_EACH (gap, report, "unchecked")
    if (field_is(gap, "shortfall", shortfall_name(shortfall)))
      return text_format("%s; %s: %s", sentence, field_text(gap, "what"), field_text(gap, "why"));
  return with_first_gap(sentence, report, "");
}

// Sets the status of a cell whose steps all ended well. It passes only if the report has no errors, and all
// was checked.
static void judge_report(const struct cell *cell, const json_t *report, json_t *result) {
  uint64_t launches = field_count(result, "launches");
  uint64_t checked = field_count(result, "checked_launches");
  unsigned nothing_checked = shortfall_bit(SHORTFALL_NO_ACTIVITY) | shortfall_bit(SHORTFALL_EVENTS_LOST);
  char *shortfall = describe_shortfall(report);
  json_object_set_new(result, "shortfall", string(shortfall));
  if (field_count(result, "errors"))
    result_set(result, STATUS_FAILED, NULL, NULL);
  else if (visibility_shortfalls(report) & nothing_checked)
    result_set(result, STATUS_DID_NOT_RUN, CAUSE_NOTHING, text_copy(shortfall));
  else if (cell->check->kind == CHECK_KERNELS && !checked)
    result_set(result, STATUS_DID_NOT_RUN, CAUSE_NOTHING,
               with_first_gap(launches ? "none of its launches was checked" : "it launched no kernel", report,
                              "kernel"));
  else if (shortfall)
    result_set(result, STATUS_PARTLY_CHECKED, NULL, text_copy(shortfall));
  else if (checked < launches)
    result_set(result, STATUS_PARTLY_CHECKED, NULL,
               with_first_gap("some launches were not checked", report, "kernel"));
  free(shortfall);
}

// Whether the run failed for the lack of a GPU, which can happen to a workflow that does not say that it
// needs one.
static bool lacked_gpu(const struct attempt *attempt, const json_t *report) {
  if (attempt->allotment.gpus || attempt->cell->workflow->launcher.words.count ||
      field_count(json_object_get(report, "checked"), "launches"))
    return false;
  FIELD_EACH (finding, report, "findings")
    if (field_is(finding, "kind", "setup") && field_is(finding, "severity", "error")) return true;
  return false;
}

// The option of `gputally run` that turns a check on, or NULL if it needs none.
static const char *option_for(enum check_kind kind) {
  switch (kind) {
  case CHECK_KERNELS: return "--kernels";
  case CHECK_PROFILE: return "--profile";
  default: return NULL;
  }
}

// Runs the steps under gputally, all into one recording, and judges the report on it.
static void run_recorded(struct attempt *attempt) {
  arguments prefix = attempt_recorder(attempt, option_for(attempt->cell->check->kind));
  run_steps(attempt, &prefix);
  arguments_free(&prefix);
  json_t *report = attempt_report(attempt, true);
  if (!report && result_ran(attempt->result))
    result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_NOTHING,
               text_copy("its recording could not be read"));
  if (lacked_gpu(attempt, report)) {
    result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_NO_GPU, text_copy(attempt->allotment.why_none));
  } else if (report) {
    cell_keep_own_findings(attempt->cell, report);
    copy_figures(attempt->cell, report, attempt->result);
    if (result_ran(attempt->result)) judge_report(attempt->cell, report, attempt->result);
  }
  json_decref(report);
}

bool work_on_cell(const struct matrix *matrix, const struct cell *cell, struct gpu_allotment allotment) {
  if (!store_make_empty(matrix, cell->folder)) return false;
  json_t *result = result_new();
  struct attempt attempt;
  attempt_begin(&attempt, matrix, cell, allotment, result);
  if (cell->check->kind == CHECK_COMMAND)
    run_checker(&attempt);
  else if (cell->check->kind == CHECK_HISTOGRAMS)
    run_steps(&attempt, &(arguments){0});
  else
    run_recorded(&attempt);
  json_object_set_new(result, "seconds", real(clock_seconds() - attempt.runner.began));
  attempt_end(&attempt);
  bool kept = store_keep_cell(matrix, cell, result);
  json_decref(result);
  return kept;
}
