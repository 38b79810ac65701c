// The device memory that a call of cuBLAS, cuBLASLt or NCCL reads and writes, as its arguments give it.
//
// Nothing here allocates or keeps state, so the recorder may use it in any thread.
#pragma once

#include "runtimes/calls.h"

#include <stddef.h>

enum access_effect {
  EFFECT_READS = 1 << 0,
  EFFECT_USES = 1 << 1, // the call computes with all that it reads there, so that must have been written
  EFFECT_WRITES = 1 << 2,
  EFFECT_IS_OPTIONAL = 1 << 3,   // the library may leave any of it alone
  EFFECT_MAY_BE_PADDED = 1 << 4, // programs often leave all but the start of such a buffer unwritten
  EFFECT_IS_SCRATCH = 1 << 5,    // what is written there is for the library alone
  EFFECT_OF_WORKSPACE = EFFECT_WRITES | EFFECT_IS_OPTIONAL | EFFECT_IS_SCRATCH,
};

// A number in device memory, such as `beta`. A complex one has two parts.
struct device_scalar {
  uint64_t address; // 0 if there is none
  uint32_t bytes, part_bytes;
};

// What one argument stands for: a batch of matrices in column-major order. A plain buffer is one column.
struct access {
  const char *argument; // its name in the library's manual
  unsigned effects;     // enum access_effect
  uint32_t element_bytes;

  uint64_t start;
  uint64_t column_bytes, columns, pitch;
  // For triangles and bands. Unless `slope` is 0, column j is cut down to the bytes from `top + j * slope` to
  // `bottom + j * slope`.
  int64_t slope, top, bottom;

  uint64_t batches;
  int64_t batch_stride;
  bool is_pointer_array; // `start` is then an array in device memory, with a pointer to each matrix

  struct device_scalar factor; // the values are not used if this is zero
};

// Offsets from a matrix's start.
struct access_span {
  uint64_t first, end;
};

// The bytes of that column, from the column's own start. They may be none.
struct access_span access_column(const struct access *access, uint64_t column);
// From the first byte of one matrix to its last. It is empty if the matrix is.
struct access_span access_matrix_span(const struct access *access);

enum { MOST_ACCESSES = 16, MOST_LIBRARY_WORDS = 24 };

struct library_work {
  uint64_t stream; // 0 stands for the legacy stream
  size_t count;
  struct access accesses[MOST_ACCESSES];
};

struct library_call {
  const struct api *api;
  uint64_t arguments[MOST_LIBRARY_WORDS];
  // Gives another function of the library that has `real`, or NULL. Handles and descriptors are opaque, so
  // the library is asked what they hold.
  void *(*sibling)(const void *real, const char *name);
  const void *real;
};

// For a call that has a WORK row, before it is made. The answer holds only if the call then
// succeeds. False if the call has a form that is not known, and so may touch anything that it can reach.
bool library_work_describe(const struct library_call *call, struct library_work *work);

// Whether a call that returned this status has queued its work, or will.
bool library_work_was_accepted(const struct api *api, uint32_t status);
