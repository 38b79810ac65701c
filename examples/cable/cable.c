// Passive cable equations for a population of neurons, solved with OpenACC. It runs twice in one process,
// as a simulator does when it is driven from a script, and compares each run with the exact solution.
//
// As it stands, destroy_cells frees the voltages without unmapping them. Without a GPU that goes unnoticed.
// On one, the second run aborts or starts from the first run's data. Build with -DFIXED to unmap them.
#include <malloc.h>
#include <math.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

#define REST (-65.0)   // millivolts
#define INJECTED 20.0  // at one end, in millivolts for each length constant
#define LENGTH 2.0     // in length constants
#define TIME_STEP 0.01 // in membrane time constants

struct matrix { // tridiagonal; its off-diagonal entries are all the same
  double *diagonal, *right;
};

struct cells {
  int count, compartments;
  double *voltage;
  struct matrix *matrix;
};

static size_t array_bytes(const struct cells *cells) {
  return (size_t)cells->count * (size_t)cells->compartments * sizeof(double);
}

static void *allocate(size_t bytes) {
  void *block = malloc(bytes);
  if (!block) exit(2);
  return block;
}

static struct cells *set_up_cells(int count, int compartments) {
  struct cells *cells = allocate(sizeof *cells);
  *cells = (struct cells){count, compartments, NULL, allocate(sizeof *cells->matrix)};
  size_t bytes = array_bytes(cells);
  cells->voltage = allocate(bytes);
  *cells->matrix = (struct matrix){allocate(bytes), allocate(bytes)};
  for (int i = 0; i < count * compartments; i++) cells->voltage[i] = REST;

  acc_copyin(cells, sizeof *cells);
  acc_copyin(cells->voltage, bytes);
  acc_attach((void **)&cells->voltage);
  acc_copyin(cells->matrix, sizeof *cells->matrix);
  acc_attach((void **)&cells->matrix);
  acc_create(cells->matrix->diagonal, bytes);
  acc_attach((void **)&cells->matrix->diagonal);
  acc_create(cells->matrix->right, bytes);
  acc_attach((void **)&cells->matrix->right);
  return cells;
}

static void destroy_cells(struct cells *cells) {
  size_t bytes = array_bytes(cells);
  acc_detach((void **)&cells->matrix->right);
  acc_delete(cells->matrix->right, bytes);
  acc_detach((void **)&cells->matrix->diagonal);
  acc_delete(cells->matrix->diagonal, bytes);
  acc_detach((void **)&cells->matrix);
  acc_delete(cells->matrix, sizeof *cells->matrix);
  acc_detach((void **)&cells->voltage);
#ifdef FIXED
  acc_delete(cells->voltage, bytes);
#endif
  acc_delete(cells, sizeof *cells);
  free(cells->matrix->right);
  free(cells->matrix->diagonal);
  free(cells->matrix);
  free(cells->voltage);
  free(cells);
}

// One implicit Euler step for every cell, by Gaussian elimination along the cable.
static void advance(struct cells *cells) {
#pragma acc parallel loop present(cells [0:1])
  for (int cell = 0; cell < cells->count; cell++) {
    int n = cells->compartments;
    double *v = cells->voltage + (size_t)cell * n;
    double *d = cells->matrix->diagonal + (size_t)cell * n, *b = cells->matrix->right + (size_t)cell * n;
    double width = LENGTH / n, coupling = TIME_STEP / (width * width);
    for (int i = 0; i < n; i++) {
      d[i] = 1 + TIME_STEP + coupling * ((i > 0) + (i < n - 1));
      b[i] = v[i] + TIME_STEP * (REST + (i ? 0 : INJECTED / width));
      if (i) d[i] -= coupling * coupling / d[i - 1];
      if (i) b[i] += coupling * b[i - 1] / d[i - 1];
    }
    for (int i = n - 1; i >= 0; i--) v[i] = (b[i] + (i < n - 1 ? coupling * v[i + 1] : 0)) / d[i];
  }
}

// With sealed ends, the cable's mean voltage charges like a single compartment. Returns 1 if it did.
// Built as a shared library, this is the entry point.
int simulate(int count) {
  enum { COMPARTMENTS = 50, STEPS = 100 };
  struct cells *cells = set_up_cells(count, COMPARTMENTS);
  for (int step = 0; step < STEPS; step++) advance(cells);
  acc_update_self(cells->voltage, array_bytes(cells));
  double mean = 0, exact = REST + INJECTED / LENGTH * (1 - exp(-STEPS * TIME_STEP));
  for (int i = 0; i < count * COMPARTMENTS; i++) mean += cells->voltage[i] / (count * COMPARTMENTS);
  printf("%d cells: mean voltage %.2f mV, exact %.2f mV\n", count, mean, exact);
  destroy_cells(cells);
  return fabs(mean - exact) < 0.05;
}

int main(void) {
  // A real model's arrays are large enough to get pages of their own, whose addresses come back once freed.
  mallopt(M_MMAP_THRESHOLD, 1 << 16);
  int right = 0;
  for (int run = 0; run < 2; run++) right += simulate(2000);
  return right == 2 ? 0 : 1;
}
