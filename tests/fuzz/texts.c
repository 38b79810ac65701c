#include "analyse/check/checks.h"
#include "analyse/collect/kept.h"
#include "analyse/compare/saved_report.h"
#include "analyse/report/changes.h"
#include "analyse/symbols/owners.h"
#include "analyse/symbols/symbolise.h"
#include "readers.h"
#include "tools/doctor/doctor.h"
#include "tools/validate/histograms/files.h"
#include "tools/validate/histograms/plot.h"
#include "tools/validate/plan/plan.h"

// A refusal has its reason.
static bool is_read(bool good, const struct error *error) {
  require(good || error->message[0]);
  return good;
}

void read_log(struct input input) {
  static const struct history no_run;
  struct findings findings = {.history = &no_run};
  struct doctor doctor = {.findings = &findings, .has_driver = true, .has_environment = true};
  struct error error = {0};
  bool good = is_read(doctor_examine_log(&doctor, save("input.log", input), &error), &error);
  doctor_conclude(&doctor);
  if (good) write_every_report(&findings, &(struct suppressions){0});
  findings_free(&findings);
}

// The rules meet the findings of the recording in the folder "sample".
void read_suppressions(struct input input) {
  static struct history history;
  struct error error = {0};
  if (!history.processes.count) {
    require(kept_read("sample", NULL, &(struct reading_progress){0}, &history, &error));
    symbolise(&history.code, owner_may_be_user);
  }
  struct suppressions suppressions = {0};
  if (is_read(suppressions_read(&suppressions, save("input.supp", input), &error), &error)) {
    struct findings findings;
    checks_run(&findings, &history, (const char *[]){NULL});
    suppressions_apply(&suppressions, &findings);
    report_text(&(struct report){&findings, &suppressions, .folder = "/work"}, nowhere());
    require(suppressions_generate(&findings, "input.supp", &error));
    suppressions_free(&suppressions);
    suppressions = (struct suppressions){0};
    require(suppressions_read(&suppressions, "input.supp", &error));
    suppressions_apply(&suppressions, &findings);
    require(!findings_count(&findings, SEVERITY_ERROR));
    findings_free(&findings);
  }
  suppressions_free(&suppressions);
}

static bool read_set(struct input input, struct histograms *histograms) {
  char *name = (char *)save("input.csv", input);
  struct error error = {0};
  return is_read(
      histograms_read(".", &(struct words){&name, 1, 1}, ".,\0"[input.bytes % 4], histograms, &error),
      &error);
}

void read_histograms(struct input input) {
  struct input second = split(&input);
  struct histograms sets[2] = {0};
  bool good = read_set(input, &sets[0]) && read_set(second, &sets[1]);
  for (enum test test = TEST_BINS; good && test <= TEST_KOLMOGOROV; test++) {
    struct set_comparison comparison =
        set_comparison_make(&sets[0], &sets[1], &(struct criteria){test, .significance = 0.01});
    // Some other histogram stands for a third build's, which need not fit.
    other_histograms others = {0};
    LIST_EACH (match, comparison.matches) {
      if (!others.count) *LIST_ADD(others) = match->first;
      json_decref(plot_json(match, &others, &(size_t){0}));
    }
    free(others.items);
    set_comparison_free(&comparison);
  }
  histograms_free(&sets[0]);
  histograms_free(&sets[1]);
}

static json_t *read_report(struct input input) {
  struct error error = {0};
  json_t *report = saved_report_read(save("input.json", input), &error);
  return is_read(report, &error) ? report : NULL;
}

void read_reports(struct input input) {
  struct input second = split(&input);
  json_t *earlier = read_report(input), *later = earlier ? read_report(second) : NULL;
  if (later) {
    struct comparison comparison = comparison_make(earlier, later, true);
    changes_text(&comparison, &(struct printer){.out = nowhere()});
    changes_markdown(&comparison, nowhere());
    json_decref(changes_json(&comparison));
    comparison_free(&comparison);
  }
  json_decref(earlier);
  json_decref(later);
}

void read_validation(struct input input) {
  struct plan plan;
  struct error error = {0};
  is_read(plan_read(save("input.yaml", input), &plan, &error), &error);
  plan_free(&plan);
}
