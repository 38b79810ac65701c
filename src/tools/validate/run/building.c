#include "base/clock.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/run/git.h"
#include "tools/validate/run/logs.h"
#include "tools/validate/run/store.h"
#include "tools/validate/run/work.h"

#include <stdlib.h>
#include <sys/stat.h>

// Checks out the build's revisions, if it has any, and runs its steps until one fails.
static void make_build(const struct runner *runner, const struct build *build, const struct values *values,
                       bool show_arguments, json_t *result) {
  struct error error;
  bool conflicts = false;
  if (build->repository && !git_make_tree(runner, build, &conflicts, &error)) {
    result_set(result, STATUS_DID_NOT_RUN, conflicts ? CAUSE_CONFLICT : CAUSE_BUILD,
               text_copy(error.message));
    return;
  }
  for (size_t i = 0; result_ran(result) && i < build->steps.count; i++) {
    const struct invocation *command = &build->steps.items[i].command;
    arguments argv = {0};
    command_add_to(&argv, command, values);
    char *shown = privacy_name_command(command, values, show_arguments);
    runner_note(runner, "$ %s", shown);
    struct command_end ending = runner_run(runner, &argv);
    char *text = command_end_text(ending, runner);
    if (ending.kind != ENDED_WELL)
      result_set(result, STATUS_DID_NOT_RUN, CAUSE_BUILD, text_format("the build %s", text));
    free(text);
    free(shown);
    arguments_free(&argv);
  }
}

bool work_on_build(const struct matrix *matrix, const struct tree *tree) {
  const struct build *build = tree->build;
  if (!store_make_empty(matrix, tree->folder) || (!build->path && mkdir(tree->path, 0777))) return false;
  char *folder = matrix_path(matrix, tree->folder, "");
  struct values values = {{[PLACEHOLDER_BUILD] = tree->path, [PLACEHOLDER_HERE] = matrix->plan->folder}};
  struct runner runner = runner_make(tree->path, folder, build->timeout, &values);
  runner_add_variables(&runner, &build->environment, &values);
  json_t *result = result_new();
  make_build(&runner, build, &values, matrix->show_arguments, result);
  if (!result_ran(result)) {
    struct privacy privacy = {.shows_arguments = matrix->show_arguments};
    LIST_EACH (step, build->steps) privacy_add_command(&privacy, &step->command, &values);
    privacy_add_variables(&privacy, &runner.settings);
    json_object_set_new(result, "log_tail", taken_string(log_tail(runner.log, &privacy)));
    privacy_free(&privacy);
  }
  json_object_set_new(result, "seconds", real(clock_seconds() - runner.began));
  runner_free(&runner);
  bool kept = store_keep_tree(matrix, tree, result);
  json_decref(result);
  free(folder);
  return kept;
}
