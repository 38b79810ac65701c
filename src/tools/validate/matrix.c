#include "tools/validate/matrix.h"

#include "base/json/fields.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FOLDER_NAME = 48 };

// Any name gives a folder of its own, whose name is safe in a link and in a Makefile.
static void add_folder(char **path, const char *name) {
  char *safe = text_format("%.*s", LONGEST_FOLDER_NAME, name);
  for (char *in = safe; *in; in++)
    if (*in & 0x80 || !(isalnum((unsigned char)*in) || (in > safe && strchr("-.", *in)))) *in = '_';
  if (!*safe || strcmp(safe, name) != 0) text_append(&safe, "+%08x", (unsigned)text_digest(name, 0));
  text_append(path, "/%s", safe);
  free(safe);
}

static void add_tree(struct matrix *matrix, const struct build *build) {
  struct tree *tree = LIST_ADD(matrix->trees);
  *tree = (struct tree){build, .folder = text_copy("trees")};
  add_folder(&tree->folder, build->name);
  tree->path = build->path ? realpath(build->path, NULL) : matrix_path(matrix, tree->folder, "tree");
  if (!tree->path) tree->path = text_copy(build->path);
}

static void add_row(struct matrix *matrix, const struct dataset *dataset, const struct workflow *workflow,
                    const struct check *check) {
  LIST_EACH (tree, matrix->trees) {
    if (!workflow_includes(workflow, tree->build, dataset)) continue;
    struct cell *cell = LIST_ADD(matrix->cells);
    *cell = (struct cell){tree, dataset, workflow, check, .folder = text_copy("cells")};
    add_folder(&cell->folder, tree->build->name);
    add_folder(&cell->folder, workflow->name);
    if (dataset->name) add_folder(&cell->folder, dataset->name);
    add_folder(&cell->folder, check->name);
  }
}

void matrix_lay_out(struct matrix *matrix) {
  const struct plan *plan = matrix->plan;
  LIST_EACH (build, plan->builds) add_tree(matrix, build);
  LIST_EACH (dataset, plan->datasets)
    LIST_EACH (workflow, plan->workflows)
      LIST_EACH (check, workflow->checks) add_row(matrix, dataset, workflow, check);
  LIST_EACH (cell, matrix->cells)
    if (cell > matrix->cells.items && cell[-1].check == cell->check && cell[-1].dataset == cell->dataset)
      cell->earlier = cell - 1;
}

size_t matrix_row_length(const struct matrix *matrix, const struct cell *first) {
  size_t length = 1;
  while (first + length < matrix->cells.items + matrix->cells.count && first[length].earlier) length++;
  return length;
}

bool cell_ignores_its_build(const struct cell *cell) {
  const struct workflow *workflow = cell->workflow;
  if (!cell->earlier || cell->tree->build->environment.count || cell->earlier->tree->build->environment.count)
    return false;
  bool uses =
      command_text_uses(workflow->folder, PLACE_BUILD) || command_uses(&workflow->launcher, PLACE_BUILD);
  LIST_EACH (step, workflow->steps) uses |= command_uses(&step->command, PLACE_BUILD);
  LIST_EACH (variable, workflow->environment) uses |= command_text_uses(variable->value, PLACE_BUILD);
  return !uses;
}

static bool got_to_its_end(const json_t *result) {
  return field_is(result, "cause", CAUSE_NOTHING) || field_is(result, "cause", CAUSE_NO_OUTPUT);
}

bool cell_has_stopped_running(const struct cell *cell) {
  const json_t *before = cell->earlier ? cell->earlier->result : NULL;
  return before && (result_ran(before) || (got_to_its_end(before) && !got_to_its_end(cell->result)));
}

char *matrix_path(const struct matrix *matrix, const char *folder, const char *name) {
  return text_format("%s/%s%s%s", matrix->output, folder, *name ? "/" : "", name);
}

char *cell_place(const struct cell *cell) {
  return cell->dataset->name ? text_format("%s on %s", cell->workflow->name, cell->dataset->name)
                             : text_copy(cell->workflow->name);
}

struct values cell_values(const struct matrix *matrix, const struct cell *cell, const char *out) {
  return (struct values){{[PLACE_BUILD] = cell->tree->path,
                          [PLACE_DATASET] = cell->dataset->value,
                          [PLACE_OUT] = out,
                          [PLACE_HERE] = matrix->plan->folder}};
}

void matrix_free(struct matrix *matrix) {
  LIST_EACH (tree, matrix->trees) {
    free(tree->path);
    free(tree->folder);
    json_decref(tree->result);
  }
  LIST_EACH (cell, matrix->cells) {
    free(cell->folder);
    json_decref(cell->result);
  }
  free(matrix->trees.items);
  free(matrix->cells.items);
}
