#include "tools/validate/matrix.h"

#include "base/invariant.h"
#include "base/json/fields.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FOLDER_NAME = 48 };

// Adds a folder for `name` to the path. The folder's name is safe in a link and in a Makefile. If `name` has
// to be changed for that, a hash keeps it apart from others.
static void add_folder(char **path, const char *name) {
  char *safe = text_format("%.*s", LONGEST_FOLDER_NAME, name);
  for (char *in = safe; *in; in++) {
    bool is_plain = !(*in & 0x80) && isalnum((unsigned char)*in);
    bool is_inner_sign = in > safe && strchr("-.", *in);
    if (!is_plain && !is_inner_sign) *in = '_';
  }
  if (!*safe || strcmp(safe, name) != 0) text_append(&safe, "+%08x", (unsigned)text_digest(name, 0));
  text_append(path, "/%s", safe);
  free(safe);
}

// A build that has no path of its own is made under the output folder.
static void add_tree(struct matrix *matrix, const struct build *build) {
  struct tree *tree = LIST_ADD(matrix->trees);
  *tree = (struct tree){.build = build, .folder = text_copy("trees")};
  add_folder(&tree->folder, build->name);
  if (!build->path) {
    tree->path = matrix_path(matrix, tree->folder, "tree");
    return;
  }
  tree->path = realpath(build->path, NULL);
  if (!tree->path) tree->path = text_copy(build->path);
}

// Adds a cell for each build that the workflow includes.
static void add_row(struct matrix *matrix, const struct dataset *dataset, const struct workflow *workflow,
                    const struct check *check) {
  LIST_EACH (tree, matrix->trees) {
    if (!workflow_includes(workflow, tree->build, dataset)) continue;
    struct cell *cell = LIST_ADD(matrix->cells);
    *cell = (struct cell){
        .tree = tree, .dataset = dataset, .workflow = workflow, .check = check, .folder = text_copy("cells")};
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
  // The cells are linked last, as adding one may move the others.
  LIST_EACH (cell, matrix->cells)
    if (cell > matrix->cells.items && cell[-1].check == cell->check && cell[-1].dataset == cell->dataset)
      cell->earlier = cell - 1;
}

const struct tree *matrix_last_tree(const struct matrix *matrix) {
  ASSERT(matrix->trees.count > 0);
  return &matrix->trees.items[matrix->trees.count - 1];
}

size_t matrix_row_length(const struct matrix *matrix, const struct cell *first) {
  ASSERT(!first->earlier);
  const struct cell *end = matrix->cells.items + matrix->cells.count;
  size_t length = 1;
  while (first + length < end && first[length].earlier) length++;
  return length;
}

bool cell_ignores_its_build(const struct cell *cell) {
  const struct workflow *workflow = cell->workflow;
  if (!cell->earlier || cell->tree->build->environment.count || cell->earlier->tree->build->environment.count)
    return false;
  bool uses = command_text_uses(workflow->folder, PLACEHOLDER_BUILD) ||
              command_uses(&workflow->launcher, PLACEHOLDER_BUILD);
  LIST_EACH (step, workflow->steps) uses |= command_uses(&step->command, PLACEHOLDER_BUILD);
  LIST_EACH (variable, workflow->environment) uses |= command_text_uses(variable->value, PLACEHOLDER_BUILD);
  return !uses;
}

// Whether a cell counts as not run although its program ended well, because it gave nothing to judge.
static bool got_to_its_end(const json_t *result) {
  return field_is(result, "cause", CAUSE_NOTHING) || field_is(result, "cause", CAUSE_NO_OUTPUT);
}

const json_t *cell_earlier_result(const struct cell *cell) {
  if (!cell->earlier) return NULL;
  return cell->earlier->result;
}

bool cell_ran_before(const struct cell *cell) { return cell->earlier && result_ran(cell->earlier->result); }

bool cell_has_stopped_running(const struct cell *cell) {
  const json_t *before = cell_earlier_result(cell);
  if (!before) return false;
  return result_ran(before) || (got_to_its_end(before) && !got_to_its_end(cell->result));
}

char *matrix_path(const struct matrix *matrix, const char *folder, const char *name) {
  if (!*name) return text_format("%s/%s", matrix->output, folder);
  return text_format("%s/%s/%s", matrix->output, folder, name);
}

char *cell_title(const struct cell *cell) {
  if (!cell->dataset->name) return text_copy(cell->workflow->name);
  return text_format("%s on %s", cell->workflow->name, cell->dataset->name);
}

struct values cell_values(const struct matrix *matrix, const struct cell *cell, const char *out) {
  return (struct values){{[PLACEHOLDER_BUILD] = cell->tree->path,
                          [PLACEHOLDER_DATASET] = cell->dataset->value,
                          [PLACEHOLDER_OUT] = out,
                          [PLACEHOLDER_HERE] = matrix->plan->folder}};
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
