#include "inject/kernels/host/guards.h"

#include "inject/kernels/host/faults.h"

#include <string.h>

enum { PATTERN = 0xA7 };

static void fill(const struct block *holder, uint64_t start, uint64_t stream) {
  if (holder->kind == BLOCK_PINNED)
    memset((void *)start, PATTERN, GUARD_BYTES);
  else
    DRIVER(cuMemsetD8Async, start, PATTERN, GUARD_BYTES, stream);
}

void guards_fill(const struct block *block, uint64_t stream) {
  fill(block, block_range(block).end, stream);
  fill(block, block->start + block->padded_bytes - GUARD_BYTES, stream);
}

static void verify(const struct block *block, const struct block *holder, uint64_t start) {
  unsigned char bytes[GUARD_BYTES];
  uint64_t stream = block->context->stream;
  if (holder->kind == BLOCK_PINNED)
    memcpy(bytes, (void *)start, sizeof bytes);
  else if (DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(bytes), start, sizeof bytes, stream) ||
           DRIVER_WAITING(cuStreamSynchronize, stream))
    return;
  size_t first = 0, end = sizeof bytes;
  while (first < end && bytes[first] == PATTERN) first++;
  while (first < end && bytes[end - 1] == PATTERN) end--;
  if (first == end) return;
  struct kernel_fault fault = {FAULT_GUARD_BROKEN, FAULT_WRITES, .bytes = end - first,
                               .offset = start + first - block->start};
  faults_report_block(block, fault, block->handed_at);
  fill(holder, start, stream);
  DRIVER_WAITING(cuStreamSynchronize, stream);
}

void guards_verify(struct block *block) {
  if (!block->bytes || block->unchecked_launches == block->context->unchecked_launches) return;
  block->unchecked_launches = block->context->unchecked_launches;
  verify(block, block, block_range(block).end);
  // A pool's block gets its guards in its own stream's order, which may not have come yet.
  const struct block *before = blocks_at(block->start - 1);
  if (before && before->context == block->context && before->kind != BLOCK_POOL)
    verify(block, before, block->start - GUARD_BYTES);
}
