// Decodes the instructions by which a whole warp loads or stores a matrix: wmma.load, wmma.store, ldmatrix
// and stmatrix.
//
// A row is a run of contiguous elements, so it is a column of a column-major matrix. No instruction has more
// than 32, which lets each lane check one.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct matrix {
  uint32_t rows;
  uint32_t row_bytes;
  uint32_t alignment; // of each row, in bytes
  size_t address;     // the index of that operand
  bool is_store;
  // With ldmatrix and stmatrix, lane N gives the address of row N. With wmma all lanes give that of row 0,
  // and the next two fields lead to the others.
  bool lanes_give_rows;
  uint32_t element_bits;
  const struct ptx_operand *stride; // in elements; NULL if the rows follow each other
};

static inline bool matrices_is_access(const struct statement *statement) {
  return statement_is(statement, "wmma ldmatrix stmatrix") && !slice_has(statement->word, "mma");
}

// False if the instruction has a qualifier or a form that is not known.
bool matrices_decode(const struct unit *unit, const struct statement *statement, struct matrix *matrix);
