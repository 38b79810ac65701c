// A validation's builds and cells, and what became of each.
#pragma once

#include "tools/validate/plan.h"
#include "tools/validate/result.h"

// A build, made or to be made.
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
  struct cell *earlier; // the same in the nearest build before that has it; or NULL
  char *folder;         // within the output folder
  json_t *result;       // NULL until it is finished
};

struct matrix {
  const struct plan *plan;
  const char *output; // absolute
  const char *self;   // the gputally command
  const char *version;
  bool show_arguments, force; // the options of those names
  LIST(struct tree) trees;
  LIST(struct cell) cells; // by data set, workflow, check, and last by build
};

// Fills in the trees and cells, from the other fields.
void matrix_lay_out(struct matrix *matrix);
void matrix_free(struct matrix *matrix);

// How many cells from this one on differ in their build alone.
size_t matrix_row_length(const struct matrix *matrix, const struct cell *first);

// Whether nothing in the file tells it from the cell of the build before. A script that it runs still may.
bool cell_ignores_its_build(const struct cell *cell);
#define IGNORES_BUILD "Nothing in it names {build}, so each build may run the same program"

// Of one that did not run: it ran in the build before, or its program got to its end only there.
bool cell_has_stopped_running(const struct cell *cell);

// These are released with free().
char *matrix_path(const struct matrix *matrix, const char *folder, const char *name);
char *cell_place(const struct cell *cell); // "gpu on ttbar"

// `out` must outlive them.
struct values cell_values(const struct matrix *matrix, const struct cell *cell, const char *out);
