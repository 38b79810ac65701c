#include "inject/kernels/shadow/operands.h"

#include "inject/kernels/shadow/driver.h"

// A thread block is one warp, so it fits wherever the kernel that follows it would.
enum { THREADS_IN_BLOCK = 32, MOST_THREAD_BLOCKS = 4096 };

#define IS_AT(field, offset) (offsetof(struct shadow_operand, field) == (offset))
_Static_assert(IS_AT(column_bytes, OPERAND_COLUMN_BYTES) && IS_AT(columns, OPERAND_COLUMNS) &&
                   IS_AT(pitch, OPERAND_PITCH) && IS_AT(slope, OPERAND_SLOPE) && IS_AT(top, OPERAND_TOP) &&
                   IS_AT(bottom, OPERAND_BOTTOM) && IS_AT(batches, OPERAND_BATCHES) &&
                   IS_AT(batch_stride, OPERAND_BATCH_STRIDE) && IS_AT(factor, OPERAND_FACTOR) &&
                   IS_AT(factor_bytes, OPERAND_FACTOR_BYTES) &&
                   IS_AT(factor_part_bytes, OPERAND_FACTOR_PART_BYTES) &&
                   IS_AT(element_bytes, OPERAND_ELEMENT_BYTES) && IS_AT(how, OPERAND_HOW) &&
                   IS_AT(site, OPERAND_SITE) && sizeof(struct shadow_operand) == OPERAND_BYTES &&
                   MOST_OPERANDS * OPERAND_BYTES == ALL_OPERANDS_BYTES,
               "an operand is laid out as the kernel reads it");

void operand_batch_add(struct operand_batch *batch, struct shadow_operand operand) {
  if (batch->count == MOST_OPERANDS) operand_batch_flush(batch);
  batch->operands[batch->count++] = operand;
}

// The kernel loops, so the size of the grid matters only for speed.
void operand_batch_flush(struct operand_batch *batch) {
  if (!batch->count) return;
  uint64_t threads = 0;
  for (size_t i = 0; i < batch->count; i++) {
    const struct shadow_operand *operand = &batch->operands[i];
    uint64_t pieces = operand->column_bytes / OPERAND_PIECE_BYTES + 2;
    threads = greatest_of(threads, pieces * operand->columns * operand->batches);
  }
  uint64_t grid_width = least_of(threads / THREADS_IN_BLOCK + 1, MOST_THREAD_BLOCKS);
  void *arguments[] = {batch->operands};
  DRIVER_WAITING(cuLaunchKernel, batch->shadow->operands_kernel, grid_width, batch->count, 1,
                 THREADS_IN_BLOCK, 1, 1, 0, batch->stream, WORD(arguments), 0);
  batch->count = 0;
}
