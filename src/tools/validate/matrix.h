// A validation's builds and cells, with their results. A cell is one check of one workflow, on one data set
// and in one build. A row is the cells that differ in their build alone.
#pragma once

#include "tools/validate/plan/plan.h"
#include "tools/validate/result.h"

// The folder tree of one build, made or to be made.
struct tree {
  const struct build *build;
  char *path;     // what {build} stands for
  char *folder;   // of its log and result, within the output folder
  json_t *result; // NULL until it is finished
};

struct cell {
  const struct tree *tree;
  const struct dataset *dataset;
  const struct workflow *workflow;
  const struct check *check;
  struct cell *earlier; // the cell before it in its row, or NULL
  char *folder;         // within the output folder
  json_t *result;       // NULL until it is finished
};

struct matrix {
  const struct plan *plan;
  const char *output; // absolute
  const char *self;   // the gputally command
  const char *version;
  const char *base_url;       // where the output folder will be published, or NULL
  bool show_arguments, force; // the options of those names
  LIST(struct tree) trees;
  LIST(struct cell) cells; // by data set, workflow, check, and last by build
};

// Fills in the trees and cells, from the other fields.
void matrix_lay_out(struct matrix *matrix);
void matrix_free(struct matrix *matrix);

// The last build, which is the one that is judged.
const struct tree *matrix_last_tree(const struct matrix *matrix);

// The number of cells in the row that begins with `first`.
size_t matrix_row_length(const struct matrix *matrix, const struct cell *first);

// The result of the cell before it in its row, or NULL.
const json_t *cell_earlier_result(const struct cell *cell);
// Whether there is such a cell, and it ran.
bool cell_ran_before(const struct cell *cell);

// Whether the file gives the cell the same commands as in the build before, so that both may run the same
// program. A script that it runs could still tell them apart.
bool cell_ignores_its_build(const struct cell *cell);
#define IGNORES_BUILD "Nothing in it names {build}, so each build may run the same program"

// For a cell that did not run, whether that is new: it ran in the build before, or its program got to its end
// only there.
bool cell_has_stopped_running(const struct cell *cell);

// These are released with free().
char *matrix_path(const struct matrix *matrix, const char *folder, const char *name);
char *cell_title(const struct cell *cell); // "gpu on ttbar"

// The values of the cell's placeholders. `out` must outlive them.
struct values cell_values(const struct matrix *matrix, const struct cell *cell, const char *out);
