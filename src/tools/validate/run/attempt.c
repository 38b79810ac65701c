#include "tools/validate/run/attempt.h"

#include "analyse/compare/saved_report.h"
#include "base/clock.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/run/logs.h"
#include "tools/validate/run/store.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPORT_SECONDS = 3600, GPUTALLY_FAILED = 125, NOT_FOUND = 127 };

// Marks the cell as not run if its build failed, or if it needs more GPUs than there are. Under a launcher
// the GPUs may be on other machines, so they are not counted.
static void find_obstacle(const struct attempt *attempt) {
  const struct workflow *workflow = attempt->cell->workflow;
  const json_t *built = attempt->cell->tree->result;
  struct gpu_allotment allotment = attempt->allotment;
  if (!result_ran(built)) {
    result_set(attempt->result, STATUS_DID_NOT_RUN, field_text(built, "cause"),
               text_copy(field_text(built, "why")));
    json_object_set(attempt->result, "log_tail", json_object_get(built, "log_tail"));
  } else if (workflow->gpus > allotment.gpus && !workflow->launcher.words.count) {
    if (allotment.gpus)
      result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_FEW_GPUS,
                 text_format("it needs %u GPUs, and this machine has %u", workflow->gpus, allotment.gpus));
    else
      result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_NO_GPU, text_copy(allotment.why_none));
  }
}

void attempt_begin(struct attempt *attempt, const struct matrix *matrix, const struct cell *cell,
                   struct gpu_allotment allotment, json_t *result) {
  *attempt = (struct attempt){.matrix = matrix,
                              .cell = cell,
                              .allotment = allotment,
                              .result = result,
                              .folder = matrix_path(matrix, cell->folder, ""),
                              .out = matrix_path(matrix, cell->folder, "out")};
  attempt->values = cell_values(matrix, cell, attempt->out);
  attempt->working_folder = workflow_folder(cell->workflow, &attempt->values);
  attempt->runner =
      runner_make(attempt->working_folder, attempt->folder, cell->workflow->timeout, &attempt->values);
  if (allotment.visible)
    *LIST_ADD(attempt->runner.settings) = text_format("CUDA_VISIBLE_DEVICES=%s", allotment.visible);
  runner_add_variables(&attempt->runner, &cell->tree->build->environment, &attempt->values);
  runner_add_variables(&attempt->runner, &cell->workflow->environment, &attempt->values);
  find_obstacle(attempt);
  store_remove(attempt->out);
  if (result_ran(result)) mkdir(attempt->out, 0777);
}

// Adds the workflow's launcher, if it has one. mpirun takes no variables to other machines, so env sets them
// there.
static void add_launcher(const struct attempt *attempt, arguments *argv) {
  const struct invocation *launcher = &attempt->cell->workflow->launcher;
  if (!launcher->words.count) return;
  command_add_to(argv, launcher, &attempt->values);
  *LIST_ADD(*argv) = text_copy("env");
  LIST_EACH (setting, attempt->runner.settings) *LIST_ADD(*argv) = text_copy(*setting);
  // env would take a program whose path has a '=' for one more variable, so a shell starts it.
  arguments_add(argv, (const char *[]){"/bin/sh", "-c", "exec \"$@\"", "sh", NULL});
}

struct command_end attempt_step(struct attempt *attempt, const struct step *step, const arguments *prefix) {
  arguments argv = {0};
  if (step->is_checked) {
    add_launcher(attempt, &argv);
    LIST_EACH (word, *prefix) *LIST_ADD(argv) = text_copy(*word);
  }
  command_add_to(&argv, &step->command, &attempt->values);
  char *shown = privacy_name_command(&step->command, &attempt->values, attempt->matrix->show_arguments);
  runner_note(&attempt->runner, "$ %s", shown);
  free(shown);
  attempt->output_start = log_size(attempt->runner.log);
  struct command_end ending = runner_run(&attempt->runner, &argv);
  arguments_free(&argv);
  return ending;
}

void attempt_note(struct attempt *attempt, const struct step *step, struct command_end ending) {
  if (ending.kind == ENDED_WELL) return;
  const steps *all = &attempt->cell->workflow->steps;
  char *text = command_end_text(ending, &attempt->runner);
  char *why;
  if (all->count > 1)
    why = text_format("step %zu %s", (size_t)(step - all->items) + 1, text);
  else
    why = text_format("it %s", text);
  free(text);
  if (ending.kind == ENDED_WITH_STATUS && ending.code >= GPUTALLY_FAILED && ending.code <= NOT_FOUND)
    result_set(attempt->result, STATUS_DID_NOT_RUN, CAUSE_NOT_STARTED, why);
  else if (ending.kind == ENDED_BY_TIMEOUT)
    result_set(attempt->result, STATUS_TIMED_OUT, NULL, why);
  else
    result_set(attempt->result, STATUS_CRASHED, NULL, why);
  if (ending.kind == ENDED_BY_SIGNAL)
    json_object_set_new(attempt->result, "signal", json_integer(ending.code));
}

// Only the cell that checks kernels is given such an option.
static bool turns_kernel_checks_on(const char *option) {
  return text_starts_with(option, "--kernel-") || text_starts_with(option, "--instrument");
}

// The validation's file alone gives the options. A gputally.toml could differ between the builds, and so let
// a change hide its own findings.
arguments attempt_recorder(const struct attempt *attempt, const char *option) {
  arguments prefix = {0};
  arguments_add(&prefix, (const char *[]){attempt->matrix->self, "run", "--no-config", "--quiet",
                                          "--fail-on=never", "--allow-unchecked", option, NULL});
  *LIST_ADD(prefix) = text_format("--output=%s/recording", attempt->folder);
  LIST_EACH (word, attempt->cell->workflow->options)
    if (attempt->cell->check->kind == CHECK_KERNELS || !turns_kernel_checks_on(*word))
      *LIST_ADD(prefix) = text_copy(*word);
  LIST_EACH (path, attempt->cell->workflow->suppressions)
    *LIST_ADD(prefix) = text_format("--suppressions=%s", *path);
  *LIST_ADD(prefix) = text_copy("--");
  return prefix;
}

// The report is made from within the build's folder, so that source files have the same names in every build.
json_t *attempt_report(struct attempt *attempt, bool with_page) {
  const struct cell *cell = attempt->cell;
  char *recording = text_path_in(attempt->folder, "recording");
  char *path = text_path_in(attempt->folder, "report.json");
  arguments argv = {0};
  arguments_add(&argv, (const char *[]){attempt->matrix->self, "report", "--no-config", "--quiet", "--json",
                                        path, recording, NULL});
  if (attempt->matrix->show_arguments) *LIST_ADD(argv) = text_copy("--show-arguments");
  if (with_page) *LIST_ADD(argv) = text_format("--html=%s/report.html", attempt->folder);
  if (cell->check->kind == CHECK_PROFILE) {
    *LIST_ADD(argv) = text_copy("--profile");
    *LIST_ADD(argv) = text_format("--trace=%s/trace.json", attempt->folder);
  }
  LIST_EACH (file, cell->workflow->suppressions) *LIST_ADD(argv) = text_format("--suppressions=%s", *file);
  LIST_EACH (glob, cell->workflow->wrappers) *LIST_ADD(argv) = text_format("--wrapper=%s", *glob);
  struct runner runner = {.folder = cell->tree->path,
                          .log = attempt->runner.log,
                          .seconds = REPORT_SECONDS,
                          .began = clock_seconds()};
  // The log of a failed run must end with the program's own words, since the summary quotes its end.
  if (!result_ran(attempt->result)) runner.log = "/dev/null";
  unlink(path);
  if (!access(recording, F_OK)) runner_run(&runner, &argv);
  json_t *report = saved_report_read(path, &(struct error){0});
  arguments_free(&argv);
  free(path);
  free(recording);
  return report;
}

// The end of the cell's log, without its commands' arguments and the values of variables.
static char *public_log_tail(const struct attempt *attempt) {
  const struct cell *cell = attempt->cell;
  struct privacy privacy = {.shows_arguments = attempt->matrix->show_arguments};
  LIST_EACH (step, cell->workflow->steps) privacy_add_command(&privacy, &step->command, &attempt->values);
  privacy_add_command(&privacy, &cell->workflow->launcher, &attempt->values);
  privacy_add_command(&privacy, &cell->check->checker, &attempt->values);
  privacy_add_variables(&privacy, &attempt->runner.settings);
  char *tail = log_tail(attempt->runner.log, &privacy);
  privacy_free(&privacy);
  return tail;
}

void attempt_end(struct attempt *attempt) {
  if ((!result_ran(attempt->result) || field_count(attempt->result, "exit_status")) &&
      log_size(attempt->runner.log))
    json_object_set_new(attempt->result, "log_tail", taken_string(public_log_tail(attempt)));
  runner_free(&attempt->runner);
  free(attempt->working_folder);
  free(attempt->out);
  free(attempt->folder);
}
