// Where a copy or a fill of the CUDA driver's stands in the order of its stream and of the host.
//
// This follows "API synchronization behavior" in the driver's manual. Where that says that a call might
// block, it counts as blocking, since programs rely on it.
#pragma once

#include "inject/record/core/call.h"

// One side of a copy: `layers` times `rows` runs of `row_bytes`. An array, or a fill's source, has no start.
struct copy_side {
  uint64_t start, row_bytes;
  uint64_t rows, row_pitch;
  uint64_t layers, layer_pitch;
  bool is_read_at_once; // the program lets the driver read this source outside the stream's order
};

// From the side's first byte to its last, with the gaps between its rows.
static inline uint64_t copy_side_span(const struct copy_side *side) {
  if (!side->row_bytes || !side->rows || !side->layers) return 0;
  return (side->layers - 1) * side->layer_pitch + (side->rows - 1) * side->row_pitch + side->row_bytes;
}

// What remains to be recorded if the call succeeds.
struct copy_order {
  uint64_t operation;
  uint32_t stream;
  bool blocks;
  struct copy_side download;                // pinned memory that is still to be written
  struct copy_side written_rows, read_rows; // of the sides that have gaps
};

// Records the enqueue, before the call's transfer.
struct copy_order copy_order_begin(struct call *call, struct copy_side to, struct copy_side from);
void copy_order_end(struct call *call, const struct copy_order *order, uint64_t result);
