// gputally validate
#include "analyse/system/probe.h"
#include "base/json/fields.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/signals.h"
#include "tools/validate/run/schedule.h"
#include "tools/validate/summary/files.h"
#include "tools/validate/summary/links.h"
#include "tools/validate/summary/marks.h"
#include "tools/validate/summary/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// gputally validate --init
static int write_starter(const struct options *options) {
  const char *path = options->operands[0] ? options->operands[0] : "validation.yaml";
  struct error error;
  struct stat status;
  bool is_stream = whole_file_is_stream(path);
  if (!is_stream && !options->force && !stat(path, &status) && status.st_size) {
    error_set(&error, "%s exists already, and is left as it is; name another file, or give --force", path);
    return complain(&error);
  }
  struct whole_file file = whole_file_begin(path);
  if (file.out) fputs(plan_starter, file.out);
  if (!whole_file_commit(&file, &error)) return complain(&error);
  if (!is_stream)
    put_line(&(struct printer){.out = stderr}, NULL, "gputally: ",
             text_format("wrote %s; edit it, then try it with gputally validate --dry-run", path));
  return 0;
}

static void show_steps(struct printer *printer, const steps *list, const struct values *values) {
  LIST_EACH (step, *list) {
    char *shown = command_shown(&step->command, values);
    for (char *rest = shown; rest;) {
      char *line = strsep(&rest, "\n");
      if (*line) put_line(printer, DIM, line == shown ? "  $ " : "    ", text_copy(line));
    }
    free(shown);
  }
}

static void show_build(struct printer *printer, const struct matrix *matrix, const struct tree *tree) {
  const struct build *build = tree->build;
  char *text = text_format("%s: ", build->name);
  if (build->path)
    text_append(&text, "%s", tree->path);
  else if (!build->repository)
    text_append(&text, "an empty folder");
  LIST_EACH (revision, build->revisions)
    text_append(&text, "%s%s (%.10s)", revision == build->revisions.items ? "" : " + ", revision->name,
                revision->commit);
  put_line(printer, BOLD, "build ", text);
  struct values values = {{[PLACEHOLDER_BUILD] = tree->path, [PLACEHOLDER_HERE] = matrix->plan->folder}};
  show_steps(printer, &build->steps, &values);
}

// `first` is the first cell in the workflow's row of the matrix.
static void show_workflow(struct printer *printer, const struct matrix *matrix, const struct cell *first) {
  const struct workflow *workflow = first->workflow;
  char *text = cell_title(first);
  LIST_EACH (check, workflow->checks)
    text_append(&text, "%s%s", check == workflow->checks.items ? ": " : ", ", check->name);
  for (size_t i = 0; i < matrix_row_length(matrix, first); i++)
    text_append(&text, "%s%s", i ? ", " : "; in ", first[i].tree->build->name);
  if (workflow->gpus) text_append(&text, "; needs a GPU");
  if (workflow->is_optional) text_append(&text, "; optional");
  put_line(printer, BOLD, "run ", text);
  struct values values = cell_values(matrix, first, "{out}");
  values.of[PLACEHOLDER_BUILD] = "{build}";
  if (workflow->launcher.words.count)
    put_line(printer, DIM, "  through ", command_shown(&workflow->launcher, &values));
  show_steps(printer, &workflow->steps, &values);
  if (cell_ignores_its_build(first + matrix_row_length(matrix, first) - 1))
    put_line(printer, YELLOW, "  warning: ", text_copy(IGNORES_BUILD));
}

// gputally validate --dry-run
static int show_matrix(const struct matrix *matrix) {
  struct printer printer = {.out = stdout, .colour = files_want_colour(stdout)};
  LIST_EACH (tree, matrix->trees) show_build(&printer, matrix, tree);
  LIST_EACH (cell, matrix->cells)
    if (!cell->earlier && cell->check == cell->workflow->checks.items) show_workflow(&printer, matrix, cell);
  put_line(&printer, NULL, "gputally: ",
           text_format("%s in %s. Nothing was run.", text_count(matrix->cells.count, "cell").text,
                       text_count(matrix->trees.count, "build").text));
  return 0;
}

// Shows that a build or a cell has started or finished. A running cell is shown only on a terminal, where its
// line can be rewritten.
static void show_progress(const struct schedule *schedule, const struct tree *tree, const struct cell *cell) {
  struct printer printer = {.out = stderr, .colour = files_want_colour(stderr)};
  if (tree && !tree->result && (tree->build->repository || tree->build->steps.count))
    put_line(&printer, NULL, "building ", text_copy(tree->build->name));
  if (tree && tree->result && !result_ran(tree->result))
    put_line(&printer, RED, "  ", text_copy(field_text(tree->result, "why")));
  if (!cell || (!cell->result && !printer.colour)) return;
  char *title = cell_title(cell);
  char *text = cell->result ? marks_text(cell, NULL) : text_copy("running");
  if (printer.colour) fputs("\r\033[K", stderr);
  put(&printer, DIM, "[%zu/%zu] ", schedule->finished, schedule->matrix->cells.count);
  put(&printer, NULL, "%s, %s, %s: %s", cell->tree->build->name, title, cell->check->name, text);
  if (cell->result) end_line(&printer);
  free(text);
  free(title);
}

static void keep_quiet(const struct schedule *schedule, const struct tree *tree, const struct cell *cell) {
  (void)schedule;
  (void)tree;
  (void)cell;
}

// Writes the summaries, and returns the exit status. `*is_finished` says whether their files could be
// written.
static int sum_up(const struct options *options, struct matrix *matrix, bool *is_finished) {
  struct error error;
  json_t *summary = summary_make(matrix);
  if (!options->quiet)
    summary_write_text(summary, &(struct printer){.out = stdout, .colour = files_want_colour(stdout)});
  fflush(stdout);
  *is_finished = summary_files_write(matrix, summary, &error);
  if (!*is_finished) complain(&error);
  if (*is_finished && !options->quiet)
    put_line(&(struct printer){.out = stdout}, NULL,
             "gputally: ", text_format("summary.md, index.html and summary.json are in %s", options->output));
  struct evidence evidence = {.has_failures = field_is(summary, "verdict", "failed"),
                              .has_trouble = !*is_finished,
                              .allows_unchecked = options->allow_unchecked};
  if (field_is(summary, "verdict", "unchecked")) evidence.shortfalls = shortfall_bit(SHORTFALL_CHECK);
  if (!files_flush(stdout, &error)) complain_and_go_on(&error, &evidence.has_trouble);
  json_decref(summary);
  return verdict_exit_status(evidence);
}

static int run_matrix(const struct options *options, struct matrix *matrix) {
  struct error error;
  char *helpers = launch_find_helpers(PROBE_FILE_NAME, &error);
  if (!helpers) return complain(&error);
  char *probe = text_format("%s/" PROBE_FILE_NAME, helpers);
  struct store store;
  struct schedule schedule = {.matrix = matrix,
                              .store = &store,
                              .probe = probe,
                              .jobs = options->jobs ? options->jobs : matrix->plan->jobs,
                              .report_progress = options->quiet ? keep_quiet : show_progress};
  bool is_open = store_open(&store, matrix, !options->fresh, &error);
  if (is_open && store.is_resumed && !options->quiet)
    fputs("gputally: resuming an interrupted validation; --fresh starts again\n", stderr);
  bool is_finished = false;
  int status;
  if (is_open && schedule_run(&schedule, &error))
    status = sum_up(options, matrix, &is_finished);
  else if (schedule.signal)
    status = EXIT_BY_SIGNAL + schedule.signal;
  else
    status = complain(&error);
  if (schedule.signal)
    fprintf(stderr, "\ngputally: interrupted after %zu of %s; the same command resumes\n", schedule.finished,
            text_count(matrix->cells.count, "cell").text);
  store_close(&store, is_finished);
  free(probe);
  free(helpers);
  return status;
}

// Parses each workflow's options as a run would, so that a wrong value is refused before anything starts.
static bool check_options(const char *path, const struct plan *plan, struct error *error) {
  bool good = true;
  for (size_t i = 0; good && i < plan->workflows.count; i++) {
    const struct workflow *workflow = &plan->workflows.items[i];
    arguments argv = {0};
    *LIST_ADD(argv) = text_copy("gputally");
    *LIST_ADD(argv) = text_copy("--no-config");
    LIST_EACH (option, workflow->options) *LIST_ADD(argv) = text_copy(*option);
    *LIST_ADD(argv) = text_copy("program");
    *LIST_ADD(argv) = NULL;
    struct options parsed;
    struct error cause;
    good = options_parse(&parsed, (int)argv.count - 1, argv.items, &cause);
    if (!good) error_set(error, "%s:%u: %s", path, node_get(workflow->node, "options")->line, cause.message);
    options_free(&parsed);
    arguments_free(&argv);
  }
  return good;
}

// Makes the output folder and returns its absolute path, or NULL. A dry run only needs a name to show.
static char *make_output_folder(const struct options *options, struct error *error) {
  if (options->dry_run) return text_copy(options->output ? options->output : "DIR");
  run_folder_make_all(options->output);
  int cause = errno;
  char *output = realpath(options->output, NULL);
  if (!output) error_set(error, "cannot make the folder %s: %s", options->output, strerror(cause));
  return output;
}

static int validate(const struct options *options, const struct plan *plan) {
  struct error error;
  char *output = make_output_folder(options, &error);
  if (!output) return complain(&error);
  char *self = realpath("/proc/self/exe", NULL);
  struct matrix matrix = {.plan = plan,
                          .output = output,
                          .self = self ? self : "gputally",
                          .version = GPUTALLY_VERSION,
                          .base_url = options->base_url,
                          .show_arguments = options->show_arguments,
                          .force = options->force};
  matrix_lay_out(&matrix);
  int status = options->dry_run ? show_matrix(&matrix) : run_matrix(options, &matrix);
  matrix_free(&matrix);
  free(self);
  free(output);
  return status;
}

void validate_withdraw_summaries(const struct options *options) {
  if (!options->output || !*options->output || options->dry_run || options->init) return;
  // The file is read, as far as it can be, only to learn which files are its inputs and so must stay.
  struct plan plan;
  struct error error;
  plan_read(options->operands[0] ? options->operands[0] : "", &plan, &error);
  if (!store_withdraw(options->output, &plan, &error)) complain(&error);
  plan_free(&plan);
}

int command_validate(struct request *request) {
  const struct options *options = request->options;
  if (options->init) return write_starter(options);
  struct plan plan;
  struct error error;
  const char *path = options->operands[0];
  bool is_valid = plan_read(path, &plan, &error) && check_options(path, &plan, &error);
  if (is_valid && options->base_url) is_valid = links_check_base_url(options->base_url, &error);
  int status = is_valid ? validate(options, &plan) : complain(&error);
  if (status == EXIT_TROUBLE && !options->dry_run && !store_withdraw(options->output, &plan, &error))
    complain(&error);
  plan_free(&plan);
  if (status == EXIT_BY_SIGNAL + SIGINT) signals_die_by(SIGINT);
  return status;
}
