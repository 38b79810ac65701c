#include "inject/kernels/host/writes.h"

#include "base/text.h"
#include "inject/kernels/host/blocks.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/places.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/shadow/shadow.h"
#include "runtimes/cuda/cuda_copies.h"

#include <stdlib.h>

enum { LEAST_UNWRITTEN_RUN = 64 }; // shorter ones may be a structure's padding

// One side of a copy or fill: slices of rows. It has no start if it is an array.
struct box {
  struct rows rows;
  uint64_t slices, slice_pitch;
};

static struct box line_box(uint64_t start, uint64_t bytes) {
  return (struct box){{start, bytes, 0, 1}, 1, 0};
}

static struct box side_box(const struct abi_side_3d *side, const struct abi_copy_3d *copy) {
  return (struct box){
      {copy_side_start(side), copy->width, side->pitch, copy->height}, copy->depth, side->rows * side->pitch};
}

static bool is_empty(struct box box) {
  return !box.rows.start || !box.rows.width || !box.rows.count || !box.slices;
}

static struct rows slice_of(struct box box, uint64_t slice) {
  box.rows.start += slice * box.slice_pitch;
  return box.rows;
}

// Padding and quarantine would make the driver accept what it otherwise refuses.
static bool is_refused(struct box box) {
  const struct block *block = is_empty(box) ? NULL : blocks_at(box.rows.start);
  if (!block) return false;
  __uint128_t end = (__uint128_t)box.rows.start + box.rows.width +
                    (__uint128_t)(box.rows.count - 1) * box.rows.pitch +
                    (__uint128_t)(box.slices - 1) * box.slice_pitch;
  return block->is_freed || end > block_range(block).end;
}

static struct block *unwritten_block(struct box box) {
  struct block *block = is_empty(box) || is_refused(box) ? NULL : blocks_at(box.rows.start);
  return block && block_may_be_unwritten(block) ? block : NULL;
}

static bool can_queue_in(uint64_t stream, const struct block *block) {
  return stream && block->context == contexts_find_current() && !stream_is_capturing(stream);
}

static uint32_t paint_box(const struct context *context, uint64_t stream, struct box to,
                          const struct box *from) {
  uint32_t result = 0;
  for (uint64_t slice = 0; slice < to.slices && !result; slice++)
    result = from ? shadow_follow_copy(context, stream, slice_of(to, slice), slice_of(*from, slice))
                  : shadow_paint(context, stream, slice_of(to, slice), 0, WRITTEN_BITS);
  return result;
}

// A block that is promised in one stream is not yet marked for work in another.
static void mark(struct block *block, uint64_t stream, struct box to, const struct box *from) {
  struct context *context = block->context;
  if (stream && block->promise == stream_identity(stream)) return;
  bool is_whole = !from && to.rows.width * to.rows.count * to.slices == block->bytes;
  if (!block->promise && can_queue_in(stream, block) && !paint_box(context, stream, to, from)) {
    if (is_whole) block->promise = stream_identity(stream);
    context->has_promises |= is_whole;
    waits_note_work(context, stream);
    return;
  }
  is_whole |= block->promise != 0;
  context_enter(context);
  paint_box(context, context->stream, is_whole ? line_box(block->start, block->bytes) : to, NULL);
  context_leave(context);
  if (is_whole) rangemap_remove(&context->unwritten, block->start);
}

void writes_mark_everything(struct context *context, uint64_t stream) {
  RANGEMAP_EACH (entry, &context->unwritten) {
    struct block *block = entry.value;
    mark(block, stream, line_box(block->start, block->bytes), NULL);
  }
}

void writes_settle(struct context *context) {
  if (!context->has_promises) return;
  context->has_promises = false;
  RANGEMAP_EACH (entry, &context->unwritten)
    if (((struct block *)entry.value)->promise) rangemap_remove(&context->unwritten, entry.key);
}

static bool is_host_memory(uint64_t address) {
  const struct block *block = blocks_at(address);
  int type = 0;
  if (block) return block->kind == BLOCK_PINNED;
  return address && (DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, address) ||
                     type == ABI_MEMORY_HOST);
}

// Of several rows, one that is short and wholly unwritten may be a column of padding.
static void check_copy_to_host(const struct checked_call *call, const struct block *source, uint64_t stream,
                               struct box from) {
  bool is_short = from.rows.width < LEAST_UNWRITTEN_RUN;
  if (source->promise || !can_queue_in(stream, source) || (is_short && from.rows.count * from.slices > 1))
    return;
  uint32_t site = places_site_of_copy(call),
           least = is_short ? (uint32_t)from.rows.width : LEAST_UNWRITTEN_RUN;
  for (uint64_t slice = 0; slice < from.slices; slice++)
    shadow_find_unwritten(source->context, stream, slice_of(from, slice), least, site);
  waits_note_work(source->context, stream);
}

// False if the transfer is to be refused.
static bool follow_transfer(const struct checked_call *call, uint64_t stream, struct box to,
                            struct box from) {
  if (is_refused(to) || is_refused(from)) return false;
  struct block *target = unwritten_block(to), *source = unwritten_block(from);
  bool carries_unwritten = source && target && source->context == target->context && !source->promise;
  if (target) mark(target, stream, to, carries_unwritten ? &from : NULL);
  if (source && !target && is_host_memory(to.rows.start)) check_copy_to_host(call, source, stream, from);
  return true;
}

static uint32_t transfer(struct checked_call *call, struct box to, struct box from) {
  uint64_t stream = hook_stream(call);
  lock_take();
  bool accepted = follow_transfer(call, stream, to, from);
  bool waits = call->api->operands.stream.form == FORM_NONE && !is_empty(to) && !is_empty(from) &&
               blocks_at(from.rows.start) && !is_host_memory(from.rows.start) &&
               is_host_memory(to.rows.start);
  lock_give();
  return !accepted ? CUDA_ERROR_INVALID_VALUE : waits ? waits_forward(call, stream) : hook_forward(call);
}

uint32_t hook_copy(struct checked_call *call) {
  uint64_t bytes = HOOK_OPERAND(call, bytes);
  return transfer(call, line_box(HOOK_OPERAND(call, to), bytes), line_box(HOOK_OPERAND(call, from), bytes));
}

uint32_t hook_copy_2d(struct checked_call *call) {
  const struct abi_copy_2d *flat = (const void *)HOOK_OPERAND(call, description);
  if (!flat) return hook_forward(call);
  struct abi_copy_3d copy = copy_as_3d(flat);
  return transfer(call, side_box(&copy.to, &copy), side_box(&copy.from, &copy));
}

uint32_t hook_copy_3d(struct checked_call *call) {
  const struct abi_copy_3d *copy = (const void *)HOOK_OPERAND(call, description);
  return copy ? transfer(call, side_box(&copy->to, copy), side_box(&copy->from, copy)) : hook_forward(call);
}

uint32_t hook_copy_batch(struct checked_call *call) {
  const uint64_t *to = (void *)call->arguments[0], *from = (void *)call->arguments[1],
                 *bytes = (void *)call->arguments[2];
  bool accepted = true;
  lock_take();
  for (uint64_t i = 0; to && from && bytes && i < call->arguments[3] && accepted; i++)
    accepted =
        follow_transfer(call, hook_stream(call), line_box(to[i], bytes[i]), line_box(from[i], bytes[i]));
  lock_give();
  return accepted ? hook_forward(call) : CUDA_ERROR_INVALID_VALUE;
}

uint32_t hook_fill(struct checked_call *call) {
  struct rows rows = {HOOK_OPERAND(call, to), HOOK_OPERAND(call, unit) * HOOK_OPERAND(call, width),
                      HOOK_OPERAND(call, pitch), HOOK_OPERAND(call, height)};
  return transfer(call, (struct box){rows, 1, 0}, (struct box){0});
}

static void mark_at_once(struct box box) {
  struct block *block = unwritten_block(box);
  if (block) mark(block, 0, box, NULL);
}

// Its mark is not queued, since a running kernel may be waiting for this very write.
uint32_t hook_write_value(struct checked_call *call) {
  lock_take();
  mark_at_once(line_box(HOOK_OPERAND(call, to), HOOK_OPERAND(call, bytes)));
  lock_give();
  return hook_forward(call);
}

void writes_mark_copy(const struct abi_copy_3d *copy) { mark_at_once(side_box(&copy->to, copy)); }

void writes_mark_fill(const struct abi_fill_node *fill) {
  mark_at_once((struct box){{fill->to, fill->width * fill->unit, fill->pitch, fill->height}, 1, 0});
}

uint32_t hook_copy_node(struct checked_call *call) {
  lock_take();
  if (HOOK_OPERAND(call, description)) writes_mark_copy((const void *)HOOK_OPERAND(call, description));
  lock_give();
  return hook_forward(call);
}

uint32_t hook_fill_node(struct checked_call *call) {
  lock_take();
  if (HOOK_OPERAND(call, description)) writes_mark_fill((const void *)HOOK_OPERAND(call, description));
  lock_give();
  return hook_forward(call);
}

uint32_t hook_export(struct checked_call *call) {
  lock_take();
  const struct block *block = blocks_at(HOOK_OPERAND(call, handle));
  if (block) mark_at_once(line_box(block->start, block->bytes));
  lock_give();
  return hook_forward(call);
}

uint32_t hook_unseen_writes(struct checked_call *call) {
  lock_take();
  LIST_EACH (context, contexts)
    if ((*context)->usable) writes_mark_everything(*context, 0);
  char *why =
      text_format("what %s writes is not followed, so all blocks then count as written", call->api->name);
  report_unchecked(GAP_IN_KERNELS, "some reads of unwritten memory", why);
  free(why);
  lock_give();
  return hook_forward(call);
}

uint32_t hook_open_to_peers(struct checked_call *call) {
  lock_take();
  blocks_are_born_written = true;
  LIST_EACH (context, contexts)
    if ((*context)->usable) writes_mark_everything(*context, 0);
  report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory", "several contexts can write the same blocks");
  lock_give();
  return hook_forward(call);
}
