#include "inject/kernels/host/writes.h"

#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/waits.h"
#include "runtimes/cuda/cuda_copies.h"

struct box box_of_copy_side(const struct abi_copy_3d *copy, const struct abi_side_3d *side) {
  return (struct box){
      .rows = {.start = copy_side_start(side),
               .width = copy->width,
               .pitch = side->pitch,
               .count = copy->height},
      .slices = copy->depth,
      .slice_pitch = side->rows * side->pitch,
  };
}

static struct box box_of_allocation(const struct allocation *allocation) {
  return box_of_bytes(allocation->start, allocation->bytes);
}

struct rows box_slice(struct box box, uint64_t slice) {
  box.rows.start += slice * box.slice_pitch;
  return box.rows;
}

bool box_is_refused(struct box box) {
  if (box_is_empty(box)) return false;
  const struct allocation *allocation = allocations_at(box.rows.start);
  if (!allocation) return false;
  // The program's numbers can be anything, so 64 bits could overflow.
  __uint128_t to_last_row = (__uint128_t)(box.rows.count - 1) * box.rows.pitch;
  __uint128_t to_last_slice = (__uint128_t)(box.slices - 1) * box.slice_pitch;
  __uint128_t end = to_last_slice + to_last_row + box.rows.start + box.rows.width;
  return allocation->is_freed || end > allocation_range(allocation).end;
}

struct allocation *box_unwritten_allocation(struct box box) {
  if (box_is_empty(box) || box_is_refused(box)) return NULL;
  struct allocation *allocation = allocations_at(box.rows.start);
  return allocation && allocation_may_be_unwritten(allocation) ? allocation : NULL;
}

bool writes_can_queue_in(uint64_t stream, const struct allocation *allocation) {
  return stream != MARK_AT_ONCE && allocation->context == contexts_find_current() &&
         !stream_is_capturing(stream);
}

static uint32_t paint_box(const struct shadow *shadow, uint64_t stream, struct box box,
                          const struct box *source) {
  for (uint64_t slice = 0; slice < box.slices; slice++) {
    struct rows rows = box_slice(box, slice);
    uint32_t result;
    if (source)
      result = shadow_follow_copy(shadow, stream, rows, box_slice(*source, slice));
    else
      result = shadow_paint(shadow, stream, rows, 0, WRITTEN_BITS);
    if (result) return result;
  }
  return 0;
}

static void mark_at_once(struct allocation *allocation, struct box box, bool is_whole) {
  struct context *context = allocation->context;
  if (is_whole) box = box_of_allocation(allocation);
  context_enter(context);
  paint_box(&context->shadow, context->shadow.stream, box, NULL);
  context_leave(context);
  if (is_whole) rangemap_remove(&context->unwritten, allocation->start);
}

void writes_mark(struct allocation *allocation, uint64_t stream, struct box box, const struct box *source) {
  struct context *context = allocation->context;
  if (allocation->marked_in_stream) {
    // A mark of the whole is queued in one stream. Work in another may come first, so it cannot rely on that.
    bool is_same_stream = stream != MARK_AT_ONCE && allocation->marked_in_stream == stream_identity(stream);
    if (!is_same_stream) mark_at_once(allocation, box, true);
    return;
  }

  bool is_whole = !source && box.rows.width * box.rows.count * box.slices == allocation->bytes;
  if (!writes_can_queue_in(stream, allocation) || paint_box(&context->shadow, stream, box, source) != 0) {
    mark_at_once(allocation, box, is_whole);
    return;
  }
  if (is_whole) {
    allocation->marked_in_stream = stream_identity(stream);
    context->has_queued_marks = true;
  }
  waits_note_work(context, stream);
}

void writes_mark_everything(struct context *context, uint64_t stream) {
  RANGEMAP_EACH (entry, &context->unwritten) {
    struct allocation *allocation = entry.value;
    writes_mark(allocation, stream, box_of_allocation(allocation), NULL);
  }
}

void writes_mark_box(struct box box) {
  struct allocation *allocation = box_unwritten_allocation(box);
  if (allocation) writes_mark(allocation, MARK_AT_ONCE, box, NULL);
}

void writes_mark_copy_node(const struct abi_copy_3d *copy) {
  writes_mark_box(box_of_copy_side(copy, &copy->to));
}

void writes_mark_fill_node(const struct abi_fill_node *fill) {
  struct rows rows = {
      .start = fill->to, .width = fill->width * fill->unit, .pitch = fill->pitch, .count = fill->height};
  writes_mark_box(box_of_rows(rows));
}

void writes_settle(struct context *context) {
  if (!context->has_queued_marks) return;
  context->has_queued_marks = false;
  RANGEMAP_EACH (entry, &context->unwritten) {
    const struct allocation *allocation = entry.value;
    if (allocation->marked_in_stream) rangemap_remove(&context->unwritten, entry.key);
  }
}
