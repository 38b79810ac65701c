// Decodes cp.async.bulk and cp.reduce.async.bulk, by which one thread starts the copy of a range of bytes, or
// of a box of a tensor.
#pragma once

#include "inject/kernels/ptx/unit.h"

enum { BULK_ALIGNMENT = 16, TENSOR_BOX_ALIGNMENT = 128, MOST_TENSOR_DIMENSIONS = 5 };

// Operand 0 is the target and operand 1 the source. An operand that the copy lacks is NULL.
struct bulk_copy {
  enum space to, from;
  bool reduces;
  const struct ptx_operand *bytes;
  const struct ptx_operand *ignored_before, *ignored_after; // how many bytes at each end may be out of bounds
  const struct ptx_operand *byte_mask;                      // which of each 16 bytes are copied
  const struct ptx_operand *barrier;                        // which counts the bytes that arrive
  const struct ptx_operand *receivers; // a mask of the cluster's thread blocks, each of which gets a copy

  // The global side of a tensor's copy is a map and the coordinates of a box.
  size_t dimensions; // 0 for any other copy
  uint32_t map;      // the register that holds its generic address
  struct slice coordinates[MOST_TENSOR_DIMENSIONS];
};

static inline bool bulk_copies_is_copy(const struct statement *statement) {
  return statement_is(statement, "cp") && slice_has(statement->word, "bulk");
}

// False if the copy has a qualifier or a form that is not known. Its two spaces are set even then.
bool bulk_copies_decode(const struct unit *unit, const struct statement *statement, struct bulk_copy *copy);
