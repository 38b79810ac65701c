#include "inject/kernels/host/writes.h"

#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/waits.h"
#include "runtimes/cuda/cuda_copies.h"

// A stream holds only so many copies before the driver makes the host wait, and each marks up to 2 MiB.
enum { MOST_ROWS_QUEUED = 16, MOST_BYTES_QUEUED = 64 << 20 };
// Without a kernel each row costs a copy, so the gaps between more rows than this are marked too.
enum { MOST_ROWS_FILLED = 4096 };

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
  if (!allocation || allocation->kind == ALLOCATION_RESERVED) return false;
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

void writes_paint(const struct context *context, uint64_t stream, struct box box, const struct box *source) {
  for (uint64_t slice = 0; slice < box.slices; slice++) {
    struct rows rows = box_slice(box, slice);
    if (source)
      shadow_follow_copy(&context->shadow, stream, rows, box_slice(*source, slice));
    else
      shadow_paint(&context->shadow, stream, rows, 0, WRITTEN_BITS);
  }
}

static uint64_t row_count(struct box box) { return box.rows.count * box.slices; }

struct range box_span(struct box box) {
  struct rows last = box_slice(box, box.slices - 1);
  return (struct range){box.rows.start, last.start + (last.count - 1) * last.pitch + last.width};
}

bool box_has_gaps(struct box box) { return range_bytes(box_span(box)) > row_count(box) * box.rows.width; }

static void fill_box(const struct allocation *allocation, uint64_t stream, struct box box) {
  if (!box_has_gaps(box) || row_count(box) > MOST_ROWS_FILLED) {
    allocation_fill(allocation, stream, box_span(box), FILL_WRITTEN);
    return;
  }
  for (uint64_t slice = 0; slice < box.slices; slice++) {
    for (uint64_t row = 0; row < box.rows.count; row++) {
      uint64_t start = box_slice(box, slice).start + row * box.rows.pitch;
      allocation_fill(allocation, stream, (struct range){start, start + box.rows.width}, FILL_WRITTEN);
    }
  }
}

// Whether one fill marks the box and nothing else.
static bool is_plain(const struct allocation *allocation, struct box box) {
  struct range span = box_span(box);
  if (box_has_gaps(box) || span.start % BYTES_OF_A_SHADOW_BYTE) return false;
  return span.end % BYTES_OF_A_SHADOW_BYTE == 0 || span.end == allocation_range(allocation).end;
}

void writes_mark_at_once(const struct allocation *allocation, struct box box, const struct box *source) {
  struct context *context = allocation->context;
  bool is_much_work = range_bytes(box_span(box)) > MANY_BYTES || row_count(box) > MOST_ROWS_QUEUED;
  if (!shadow_keeps_up(&context->shadow, is_much_work)) return;
  if (shadow_may_launch(&context->shadow) && (source || !is_plain(allocation, box)))
    writes_paint(context, shadow_stream(&context->shadow), box, source);
  else
    fill_box(allocation, IN_OWN_STREAM, box);
}

static bool is_whole(const struct allocation *allocation, struct box box, const struct box *source) {
  return !source && box.rows.width * row_count(box) == allocation->bytes;
}

static void mark_now(struct allocation *allocation, struct box box, const struct box *source) {
  struct context *context = allocation->context;
  context_enter(context);
  writes_mark_at_once(allocation, box, source);
  context_commit_and_leave(context);
  if (is_whole(allocation, box, source)) rangemap_remove(&context->unwritten, allocation->start);
}

void writes_note_queued_whole(struct allocation *allocation, uint64_t stream) {
  allocation->marked_in_stream = stream_identity(stream);
  allocation->context->has_queued_marks = true;
}

// False if the mark has yet to be made.
static bool settle_against_queued_whole(struct allocation *allocation, uint64_t stream) {
  if (!allocation->marked_in_stream) return false;
  // A mark of the whole is queued in one stream. Work in another may come first, so it cannot rely on that.
  bool is_same_stream = stream != MARK_AT_ONCE && allocation->marked_in_stream == stream_identity(stream);
  if (!is_same_stream) mark_now(allocation, box_of_allocation(allocation), NULL);
  return true;
}

// For while kernels are under way. False if the mark cannot be made in the stream's order.
static bool queue_mark(struct allocation *allocation, uint64_t stream, struct box box,
                       const struct box *source) {
  struct context *context = allocation->context;
  if (context->epoch.only_stream == stream_identity(stream)) {
    backlog_add_mark(allocation, stream, box, source);
    shadow_commit(&context->shadow);
    return true;
  }
  if (box_has_gaps(box) && row_count(box) > MOST_ROWS_QUEUED) return false;
  if (range_bytes(box_span(box)) > MOST_BYTES_QUEUED) return false;
  waits_note_work(context, stream);
  fill_box(allocation, stream, box);
  return true;
}

void writes_mark(struct allocation *allocation, uint64_t stream, struct box box, const struct box *source) {
  allocation->context->mark_count++;
  if (allocation->pool) {
    tensors_mark(allocation, stream, box, source);
    return;
  }
  // A tensor may be another by the time that the mark is made.
  if (source && allocations_at(source->rows.start)->pool) source = NULL;
  if (settle_against_queued_whole(allocation, stream)) return;
  if (!writes_can_queue_in(stream, allocation))
    mark_now(allocation, box, NULL);
  else if (context_is_idle(allocation->context) || !queue_mark(allocation, stream, box, source))
    mark_now(allocation, box, source);
  else if (is_whole(allocation, box, source))
    writes_note_queued_whole(allocation, stream);
}

// The launch that follows makes a kernel of ours safe. No later work may write what has been freed.
void writes_mark_everything(struct context *context, uint64_t stream) {
  bool can_queue = stream != MARK_AT_ONCE && !context_is_idle(context) && !stream_is_capturing(stream);
  context->mark_count++;
  tensors_mark_everything(context, stream);
  RANGEMAP_EACH (entry, &context->unwritten) {
    struct allocation *allocation = entry.value;
    struct box box = box_of_allocation(allocation);
    if (allocation->is_freed) continue;
    if (!can_queue) {
      mark_now(allocation, box, NULL);
    } else if (!settle_against_queued_whole(allocation, stream)) {
      writes_paint(context, stream, box, NULL);
      writes_note_queued_whole(allocation, stream);
    }
  }
}

void writes_mark_box(struct box box) {
  struct allocation *allocation = box_unwritten_allocation(box);
  if (allocation) writes_mark(allocation, MARK_AT_ONCE, box, NULL);
}

void writes_mark_copy_node(const struct abi_copy_3d *copy) {
  writes_mark_box(box_of_copy_side(copy, &copy->to));
  stored_pointers_note_copy(box_of_copy_side(copy, &copy->from), 0);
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

// Marks were left out, and the shadows of new allocations may have been cleared after kernels wrote to them.
void writes_make_up_for_lateness(struct context *context) {
  if (!context->shadow.transfers->was_late || !shadow_keeps_up(&context->shadow, false)) return;
  allocations_report_loss(context, LOSS_OF_TIME);
  context->shadow.transfers->was_late = false;
  tensors_mark_everything(context, MARK_AT_ONCE);
  RANGEMAP_EACH (entry, &allocations) {
    const struct allocation *allocation = entry.value;
    if (allocation->context != context) continue;
    if (allocation_is_programs(allocation) && !allocation->pool)
      allocation_fill(allocation, IN_OWN_STREAM, allocation_range(allocation), FILL_WRITTEN);
    rangemap_remove(&context->unwritten, allocation->start);
  }
}
