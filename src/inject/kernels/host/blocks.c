#include "inject/kernels/host/blocks.h"

#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/shadow/shadow.h"
#include "inject/kernels/shadow/windows.h"

#include <stdlib.h>

enum { QUARANTINE_BYTES = 128 << 20, QUARANTINE_BLOCKS = 4096, NEAR_BYTES = 64 << 20 };
enum { LEAST_UNUSED_BYTES = 4096 }; // of a block that was used at all

bool blocks_are_born_written;
static struct rangemap blocks;

static struct range padded_range(const struct block *block) {
  return (struct range){block->start, block->start + block->padded_bytes};
}

// Paints the part of the range that lies in pages with shadows of their own.
static void paint(const struct block *block, uint64_t stream, struct range range, uint32_t clear,
                  uint32_t set) {
  struct range skipped = block->shares_shadow ? pages_inside(block_range(block)) : (struct range){0};
  if (skipped.start < skipped.end) {
    shadow_paint(block->context, stream, rows_of_range((struct range){range.start, skipped.start}), clear,
                 set);
    range.start = skipped.end;
  }
  shadow_paint(block->context, stream, rows_of_range(range), clear, set);
}

static bool empty_quarantine(struct context *context);

static bool hold_pages(struct block *block) {
  struct pages *pages = &block->context->pages;
  while (!block->shares_shadow) {
    if (pages_hold(pages, padded_range(block), block_range(block), false)) return true;
    if (!empty_quarantine(block->context)) break;
  }
  bool held = pages_hold(pages, padded_range(block), block_range(block), true);
  if (!held)
    report_unchecked(GAP_IN_KERNELS, "accesses to some blocks", "there was no room for their shadow");
  else if (!block->shares_shadow)
    report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory in some blocks", "device memory ran short");
  block->shares_shadow = true;
  return held;
}

struct block *blocks_add(struct block wanted, uint64_t stream) {
  struct context *context = wanted.context;
  struct block *block = NEW(struct block);
  *block = wanted;
  block->shares_shadow = blocks_are_born_written || block->kind >= BLOCK_MANAGED; // the host writes those
  block->unchecked_launches = context->unchecked_launches;
  if (!hold_pages(block)) {
    free(block);
    return NULL;
  }
  uint32_t written = block->shares_shadow ? WRITTEN_BITS : 0;
  paint(block, context->stream, block_range(block), WRITTEN_BITS & ~written, USABLE_BITS | written);
  struct range padding = {block_range(block).end, padded_range(block).end};
  shadow_paint(context, context->stream, rows_of_range(padding), USABLE_BITS, 0);
  guards_fill(block, stream ? stream : context->stream);
  if (!written && block->bytes) rangemap_put(&context->unwritten, block->start, block);
  windows_open_block(block, context->stream);
  DRIVER_WAITING(cuStreamSynchronize, context->stream);
  rangemap_put(&blocks, block->start, block);
  return block;
}

struct block *blocks_at(uint64_t address) {
  struct block *block = rangemap_at_or_below(&blocks, address).value;
  return block && address - block->start < block->padded_bytes ? block : NULL;
}

struct block *blocks_after(uint64_t address) {
  struct block *block = rangemap_at_or_above(&blocks, address + 1).value;
  return block && !block->bytes ? rangemap_at_or_above(&blocks, block->start + 1).value : block;
}

struct block *blocks_near(uint64_t address) {
  struct block *below = rangemap_at_or_below(&blocks, address).value, *above = blocks_after(address);
  if (below && address < block_range(below).end) return below;
  uint64_t after = below && below->bytes ? address - block_range(below).end : UINT64_MAX;
  uint64_t before = above ? above->start - address : UINT64_MAX;
  return (after < before ? after : before) > NEAR_BYTES ? NULL : after < before ? below : above;
}

// What was never written was never rightly read either.
static void judge(struct block *block) {
  if (block->context->is_dead) return;
  guards_verify(block);
  if (block->is_judged || !block_may_be_unwritten(block) || block->promise) return;
  block->is_judged = true;
  uint64_t unused = shadow_count_unwritten(block->context, block_range(block));
  if (unused == block->bytes || (unused >= LEAST_UNUSED_BYTES && unused >= block->bytes / 2))
    faults_report_block(block, (struct kernel_fault){FAULT_UNUSED, .bytes = unused}, 0);
}

static void remove_block(struct block *block) {
  struct context *context = block->context;
  windows_close_block(block, context->stream);
  pools_forget_within(block_range(block));
  paint(block, context->stream, padded_range(block), 0, USABLE_BITS | WRITTEN_BITS);
  pages_release(&context->pages, padded_range(block));
  DRIVER_WAITING(cuStreamSynchronize, context->stream);
  rangemap_remove(&context->unwritten, block->start);
  rangemap_remove(&blocks, block->start);
}

static void release_spacer(struct block *block) {
  if (!block->spacer) return;
  remove_block(block->spacer);
  DRIVER_WAITING(cuMemFree_v2, block->spacer->start);
  free(block->spacer);
}

// A spacer stays, as freeing it would wait for the device. The next block in this place can use it.
void blocks_forget(struct block *block) {
  context_enter(block->context);
  remove_block(block);
  context_leave(block->context);
  free(block);
}

static void release_oldest(struct context *context) {
  struct block *block = context->oldest_freed;
  context->oldest_freed = block->next_freed;
  context->freed_bytes -= block->padded_bytes;
  context->freed_count--;
  if (block->freed_event) {
    DRIVER_WAITING(cuEventSynchronize, block->freed_event);
    DRIVER(cuEventDestroy_v2, block->freed_event);
    judge(block);
  }
  faults_collect(context);
  remove_block(block);
  if (block->kind == BLOCK_PINNED)
    DRIVER_WAITING(cuMemFreeHost, block->start);
  else if (block->kind == BLOCK_POOL)
    DRIVER(cuMemFreeAsync, block->start, context->stream);
  else
    DRIVER_WAITING(cuMemFree_v2, block->start);
  release_spacer(block);
  free(block);
}

// False if that gives nothing back.
static bool empty_quarantine(struct context *context) {
  bool gives = context->oldest_freed && !stream_captures;
  while (gives && context->oldest_freed) release_oldest(context);
  return gives;
}

// Freeing any block but a pool's waits for the whole device, so after a free in stream order that is put off.
void blocks_quarantine(struct block *block, uint64_t stream) {
  struct context *context = block->context;
  context_enter(context);
  if (!stream) judge(block);
  block->is_freed = true;
  windows_close_block(block, stream ? stream : context->stream);
  paint(block, stream ? stream : context->stream, block_range(block), USABLE_BITS, 0);
  if (!stream && block->shares_shadow) pages_share(&context->pages, block_range(block), context->pages.zeros);
  if (!stream) rangemap_remove(&context->unwritten, block->start);
  if (stream && !DRIVER(cuEventCreate, WORD(&block->freed_event), ABI_EVENT_WITHOUT_TIMING))
    DRIVER(cuEventRecord, block->freed_event, stream);
  // One that is too large by itself goes to the front, so that it does not push all the others out.
  bool goes_first = block->padded_bytes > QUARANTINE_BYTES || !context->oldest_freed;
  if (goes_first) block->next_freed = context->oldest_freed;
  *(goes_first ? &context->oldest_freed : &context->newest_freed->next_freed) = block;
  if (!block->next_freed) context->newest_freed = block;
  context->freed_bytes += block->padded_bytes;
  context->freed_count++;
  uint64_t slack = stream && context->oldest_freed->kind != BLOCK_POOL ? 2 : 1;
  while (context->freed_bytes > slack * QUARANTINE_BYTES || context->freed_count > slack * QUARANTINE_BLOCKS)
    release_oldest(context);
  context_leave(context);
}

void blocks_conclude(struct context *context, bool ending) {
  context_enter(context);
  RANGEMAP_EACH (entry, &blocks) {
    struct block *block = entry.value;
    if (block->context == context && (!block->is_freed || block->freed_event)) judge(block);
  }
  // A pool's blocks would outlive the context.
  for (struct block *block = context->oldest_freed; ending && block; block = block->next_freed)
    if (block->kind == BLOCK_POOL) DRIVER(cuMemFreeAsync, block->start, context->stream);
  context_leave(context);
  RANGEMAP_EACH (entry, &blocks) {
    if (!ending || ((struct block *)entry.value)->context != context) continue;
    pools_forget_within(block_range(entry.value));
    free(rangemap_remove(&blocks, entry.key));
  }
  if (ending) context->usable = false;
}

static void give_up_shadows(struct context *context) {
  RANGEMAP_EACH (entry, &blocks) {
    struct block *block = entry.value;
    struct range inside = pages_inside(block_range(block));
    if (block->context != context || block->shares_shadow || inside.start == inside.end) continue;
    if (block_may_be_unwritten(block))
      report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory in some blocks", "device memory ran short");
    block->shares_shadow = true;
    pages_share(&context->pages, block_range(block), context->pages.ones);
    paint(block, context->stream, block_range(block), 0, WRITTEN_BITS);
    rangemap_remove(&context->unwritten, block->start);
  }
}

bool blocks_give_up_memory(uint64_t wanted) {
  struct context *context = contexts_find_current();
  if (!context || stream_captures) return false;
  bool gave = empty_quarantine(context);
  DRIVER_WAITING(cuStreamSynchronize, context->stream);
  if (pages_trim(&context->pages) || gave) return true;
  uint64_t free_bytes, total;
  if (DRIVER(cuMemGetInfo_v2, WORD(&free_bytes), WORD(&total)) || wanted > free_bytes + context->pages.bytes)
    return false;
  give_up_shadows(context);
  DRIVER_WAITING(cuStreamSynchronize, context->stream);
  return pages_trim(&context->pages);
}
