// Gives the builds and cells to workers, one for each GPU, until each has its result.
#pragma once

#include "tools/validate/run/store.h"

struct schedule {
  struct matrix *matrix;
  const struct store *store;
  const char *probe; // the helper that counts GPUs
  unsigned jobs;     // how many cells may run at once; 0 to go by the machine

  // Called as work begins and ends, with either a tree or a cell. Its result is NULL at the beginning.
  void (*report_progress)(const struct schedule *schedule, const struct tree *tree, const struct cell *cell);
  size_t finished; // cells, with those that an interrupted validation finished

  int signal; // the one that interrupted the validation, or 0
};

// False if it was interrupted or a worker failed. Then too, all that it started has ended.
bool schedule_run(struct schedule *schedule, struct error *error);
