// What a worker process does. Each function keeps its results in the store, and is false if it could not.
#pragma once

#include "tools/validate/matrix.h"
#include "tools/validate/run/runner.h"

// The GPUs that a cell may use.
struct gpu_allotment {
  const char *visible;  // for CUDA_VISIBLE_DEVICES; NULL to leave that as it is
  unsigned gpus;        // on this machine
  const char *why_none; // for a cell that needs one, if there are none
};

bool work_on_build(const struct matrix *matrix, const struct tree *tree);
bool work_on_cell(const struct matrix *matrix, const struct cell *cell, struct gpu_allotment allotment);
// The cells of one row, whose runs take turns.
bool work_on_throughput(const struct matrix *matrix, const struct cell *cells, size_t count,
                        struct gpu_allotment allotment);
