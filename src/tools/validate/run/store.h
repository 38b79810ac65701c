// The output folder: who may use it, and which results of an interrupted validation still hold.
#pragma once

#include "tools/validate/matrix.h"

struct store {
  const struct matrix *matrix;
  int marker; // an open file in the folder, locked for as long as this process or a worker lives
  bool is_resumed;
  struct timespec stopped; // when the interrupted validation was last at work
};

// Makes the folder ready. Unless it resumes, it clears away an earlier validation, but never anything else.
bool store_open(struct store *store, const struct matrix *matrix, bool may_resume, struct error *error);
// For a validation that failed: removes the summaries in its output folder, unless another is at work there.
bool store_withdraw(const char *output, const struct plan *plan, struct error *error);
// Sets the marker's time, which tells a resumed validation when this one stopped.
void store_note_work(const struct store *store);
void store_close(struct store *store, bool is_finished);

// These give the tree or cell the result that was kept, if that still holds. A cell's tree must have its
// result.
void store_recall_tree(const struct store *store, struct tree *tree);
void store_recall_cell(const struct store *store, struct cell *cell);

// These are for workers. Each folder is within the output folder.
bool store_make_empty(const struct matrix *matrix, const char *folder);
bool store_keep_tree(const struct matrix *matrix, const struct tree *tree, json_t *result);
bool store_keep_cell(const struct matrix *matrix, const struct cell *cell, json_t *result);

json_t *store_load(const struct matrix *matrix, const char *folder); // or NULL

void store_remove(const char *path); // with all in it
