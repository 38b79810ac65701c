// What every command does with a history: check it, write the reports, and choose the exit status.
#include "analyse/check/checks.h"
#include "analyse/compare/comparison.h"
#include "analyse/report/outcome.h"
#include "analyse/report/printer.h"
#include "analyse/report/reports.h"
#include "analyse/symbols/symbolise.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/job.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void (*const text_writers[])(const struct report *, FILE *) = {
    [FORMAT_TEXT] = report_text, [FORMAT_GCC] = report_gcc, [FORMAT_GITHUB] = report_github};

// Writes the text report in one piece, so that the reports of processes that share a terminal do not
// interleave.
static bool write_text(const struct report *report, enum text_format format, FILE *out, struct error *error) {
  struct string_printer string;
  text_writers[format](report, printer_to_string(&string, report)->out);
  char *text = printer_text(&string);
  fwrite(text, 1, string.bytes, out);
  bool written = files_flush(out, error);
  free(text);
  return written;
}

// Compares the report with the baseline, and notes in each finding how it has changed.
static struct comparison compare_with_baseline(json_t *baseline, const struct report *report) {
  json_t *document = report_json_document(report);
  struct comparison comparison = comparison_make(baseline, document, report->show_notes);
  json_decref(document);
  LIST_EACH (difference, comparison.all) {
    if (change_is_gone(difference->change)) continue;
    struct finding *finding = report->findings->all.items[difference->index];
    finding->change = difference->change;
    finding->worsening = difference->why;
  }
  return comparison;
}

static void (*const writers[])(const struct report *, FILE *) = {[FILE_JSON] = report_json,
                                                                 [FILE_HTML] = report_html,
                                                                 [FILE_SARIF] = report_sarif,
                                                                 [FILE_JUNIT] = report_junit,
                                                                 [FILE_MARKDOWN] = report_markdown};

// Ranks that report apart may all name one file. A rank with no failure of its own to report leaves the file
// to any rank that has written it since this one began, and to the errors of one that was done before that.
static bool is_another_ranks(const struct request *request, const struct report *report,
                             enum output_file which) {
  if (!request->rank_began) return false;
  if (outcome_evidence(report).has_failures || history_failed_program(report->findings->history))
    return false;
  struct stat status;
  if (stat(request->options->files[which], &status) || !S_ISREG(status.st_mode)) return false;
  uint64_t written = (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
  if (written > request->rank_began) return true;
  return written > job_launch_time() && outputs_shows_errors(&request->outputs, which);
}

static bool write_file(const struct request *request, const struct report *report, enum output_file which,
                       struct error *error) {
  struct whole_file file = outputs_begin(&request->outputs, which);
  if (file.out) writers[which](report, file.out);
  return outputs_commit(&request->outputs, which, &file, error);
}

// A file that cannot be written is complained of, and does not stop the others. Returns whether all were
// written.
static bool write_files(struct request *request, const struct report *report) {
  const char *const *files = request->options->files;
  struct error error;
  bool troubled = false;
  for (size_t file = 0; file < COUNT_OF(writers); file++) {
    if (!writers[file] || !files[file] || is_another_ranks(request, report, file)) continue;
    if (!write_file(request, report, file, &error)) complain_and_go_on(&error, &troubled);
  }
  if (!trace_file_end(&request->trace, report, &error)) complain_and_go_on(&error, &troubled);
  if (files[FILE_SUPPRESSIONS] && !suppressions_generate(report->findings, files[FILE_SUPPRESSIONS], &error))
    complain_and_go_on(&error, &troubled);
  return !troubled;
}

// These are the report's own words, which name programs without their arguments.
static void log_unchecked(const struct findings *findings) {
  if (!log_path) return;
  LIST_EACH (unchecked, findings->unchecked) {
    char *line = text_format("%s: %s", unchecked->what, unchecked->why);
    secrets_strip_urls(line);
    LOG("not checked: %s", line);
    free(line);
  }
}

int deliver(struct request *request, struct findings *findings, FILE *text, const struct error *trouble) {
  const struct options *options = request->options;
  suppressions_apply(&request->suppressions, findings);
  if (options->command != COMMAND_DOCTOR) check_named_kinds(findings, options->failing);
  // Without -o, each rank answers for itself. Failing for the others would make the launcher end them.
  if (request->rank_began && !options->output) findings_excuse(findings, SHORTFALL_RANKS);
  log_unchecked(findings);
  char *folder = getcwd(NULL, 0);
  char *repository = files_find_repository(folder);
  struct report report = {.findings = findings,
                          .suppressions = &request->suppressions,
                          .folder = folder,
                          .repository = repository,
                          .version = GPUTALLY_VERSION,
                          .config = options->config.path,
                          .failing = options->failing,
                          .colour = files_want_colour(text),
                          .show_notes = options->show_notes,
                          .show_arguments = options->show_arguments,
                          .allows_unchecked = options->allow_unchecked,
                          .shows_profile = options->profile};
  struct comparison comparison = {0};
  if (request->baseline) {
    comparison = compare_with_baseline(request->baseline, &report);
    report.comparison = &comparison;
  }
  struct evidence evidence = outcome_evidence(&report);
  struct error error;
  if (!options->quiet && !write_text(&report, options->format, text, &error))
    complain_and_go_on(&error, &evidence.has_trouble);
  if (trouble) complain_and_go_on(trouble, &evidence.has_trouble);
  if (!request->writes_text_only && !write_files(request, &report)) evidence.has_trouble = true;
  comparison_free(&comparison);
  free(repository);
  free(folder);
  int status = verdict_exit_status(evidence);
  LOG("the report's status is %d", status);
  return status;
}

// Reading debug information is slow, and a run with nothing to report can do without.
static bool needs_symbols(const struct history *history) {
  LIST_EACH (process, history->processes)
    if ((*process)->facts.all.count) return true;
  return history->with_breakdown.count || history->costs.all.count;
}

void find_all(const struct options *options, struct history *history, struct findings *findings) {
  progress_say("finding source lines");
  if (needs_symbols(history)) symbolise(&history->code, owner_may_be_user);
  progress_say("checking");
  checks_run(findings, history, options->wrappers.items);
  progress_end();
}

int conclude(struct request *request, struct history *history, FILE *text, const struct error *trouble) {
  struct findings findings;
  find_all(request->options, history, &findings);
  int status = deliver(request, &findings, text, trouble);
  findings_free(&findings);
  return status;
}
