// Marks in the shadow what is written other than by checked kernels. Everything here needs the lock.
//
// A mark that comes too early only hides a fault, while one that comes too late invents a fault. So a mark is
// made in its stream's order where that can be done, and otherwise at once. While no kernel is under way,
// that comes to the same.
#pragma once

#include "inject/kernels/host/allocations.h"

// In place of a stream, this asks for a mark at once.
enum { MARK_AT_ONCE = 0 };

// One side of a copy or fill: slices of rows. Its start is 0 if it is a CUDA array, or if there is none.
struct box {
  struct rows rows; // those of the first slice
  uint64_t slices, slice_pitch;
};

static inline struct box box_of_rows(struct rows rows) { return (struct box){.rows = rows, .slices = 1}; }

static inline struct box box_of_bytes(uint64_t start, uint64_t bytes) {
  return box_of_rows((struct rows){.start = start, .width = bytes, .count = 1});
}

static inline bool box_is_empty(struct box box) {
  return !box.rows.start || !box.rows.width || !box.rows.count || !box.slices;
}

struct box box_of_copy_side(const struct abi_copy_3d *copy, const struct abi_side_3d *side);
struct rows box_slice(struct box box, uint64_t slice);
// From the first byte of the box to its last, and whether that holds other bytes too.
struct range box_span(struct box box);
bool box_has_gaps(struct box box);

// Whether the driver would refuse the box, were it not for our padding and quarantine.
bool box_is_refused(struct box box);
// The allocation that holds the box, if it may have unwritten bytes.
struct allocation *box_unwritten_allocation(struct box box);

// Whether our work on the allocation can be queued in the stream.
bool writes_can_queue_in(uint64_t stream, const struct allocation *allocation);

// Marks the box, which lies in the allocation. With `source`, only the bytes that are written there are
// marked, if that can be done in the stream's order.
void writes_mark(struct allocation *allocation, uint64_t stream, struct box box, const struct box *source);
// For a mark of all the allocation's bytes that has been queued in the stream, right before a launch.
void writes_note_queued_whole(struct allocation *allocation, uint64_t stream);
// For a launch that may write anywhere, or with MARK_AT_ONCE.
void writes_mark_everything(struct context *context, uint64_t stream);

// For backlog.c, with the context current. The first runs a kernel in the stream. The second runs one only if
// that may be done, and otherwise marks all of the box, and up to three bytes on either side of each row.
void writes_paint(const struct context *context, uint64_t stream, struct box box, const struct box *source);
void writes_mark_at_once(const struct allocation *allocation, struct box box, const struct box *source);

// These mark at once. A graph's nodes are marked when they are added.
void writes_mark_box(struct box box);
void writes_mark_copy_node(const struct abi_copy_3d *copy);
void writes_mark_fill_node(const struct abi_fill_node *fill);

// Once all the context's work is done.
void writes_settle(struct context *context);
// Likewise, and once its faults have been read. If the checker's stream was held up, all counts as written.
void writes_make_up_for_lateness(struct context *context);
