// Checks and marks matrices in the shadow, several in one launch of operands.ptx's kernel. Everything here
// needs the lock and a current context.
//
// That kernel goes right before one of the program's, in its stream (shadow.h). The stream may be being
// captured.
#pragma once

#include "inject/kernels/shadow/shadow.h"

// A batch of column-major matrices, as the kernel reads it. Column j has the bytes from `top + j * slope` to
// `bottom + j * slope`, within its `column_bytes`.
struct shadow_operand {
  uint64_t start, column_bytes, columns, pitch;
  int64_t slope, top, bottom;
  uint64_t batches;
  int64_t batch_stride;
  uint64_t factor; // the address of a number. If that is zero, the operand need not have been written.
  uint32_t factor_bytes, factor_part_bytes;
  uint32_t element_bytes; // an element counts as unwritten only if all its bytes are
  uint32_t how;           // the OPERAND_ flags of protocol.h
  uint32_t site;          // under which its faults are logged, with the matrix's start as their extent
};

// It starts with only the first two fields set.
struct operand_batch {
  const struct shadow *shadow;
  uint64_t stream;
  size_t count;
  struct shadow_operand operands[MOST_OPERANDS];
};

void operand_batch_add(struct operand_batch *batch, struct shadow_operand operand);
// Launches the kernel for what has been added since the last launch.
void operand_batch_flush(struct operand_batch *batch);
