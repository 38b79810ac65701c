#include "inject/kernels/host/arguments.h"

#include "inject/kernels/shadow/windows.h"

#include <string.h>

enum { LEAST_SHIFT_BYTES = 64, SHIFT_SHARE = 8 };

static uint64_t word_at(void *const *values, const struct manifest_root *root) {
  uint64_t word;
  memcpy(&word, (const char *)values[root->parameter] + root->offset, sizeof word);
  return word;
}

// A pointer for one-based indexing lies before its block, and so may lie in another.
static bool may_be_shifted(uint64_t pointer, uint64_t start, uint64_t bytes) {
  return start - pointer <= LEAST_SHIFT_BYTES || start - pointer <= bytes / SHIFT_SHARE;
}

static void allow_for_shift(struct reach *reach, uint64_t pointer) {
  const struct block *block = blocks_after(pointer);
  const struct piece *piece = pools_after(pointer);
  if (piece && !piece->released_at && may_be_shifted(pointer, piece->start, piece->bytes)) {
    if (piece->start + piece->bytes > reach->bounds.end) reach->bounds.end = piece->start + piece->bytes;
    reach->own.released_at = 0;
  }
  if (block && !block->is_freed && may_be_shifted(pointer, block->start, block->bytes)) {
    reach->bounds.end = block_range(block).end;
    reach->own.released_at = 0;
  }
}

// A pool's blocks touch, so the start of one is also the end of another, as a reverse iterator holds it.
static void allow_for_end(struct reach *reach, uint64_t pointer) {
  const struct piece *before = pools_at(pointer - 1);
  if (before && !before->released_at) reach->bounds.start = before->start;
}

static void open_window(struct context *context, uint64_t stream, uint64_t pointer) {
  struct block *block = pointer >= NULL_PAGE_BYTES ? blocks_at(pointer) : NULL;
  if (!block || block->context != context || block->is_freed || pointer >= block_range(block).end) return;
  const struct piece *piece = block->has_pieces ? pools_at(pointer) : NULL;
  struct reach reach = {block, .own = piece ? *piece : piece_of_whole(block)};
  reach.bounds = (struct range){reach.own.start, reach.own.start + reach.own.bytes};
  if (pointer != reach.own.start)
    allow_for_shift(&reach, pointer);
  else if (piece)
    allow_for_end(&reach, pointer);
  windows_open(context, stream, pointer, &reach);
}

void arguments_prepare_graph(struct context *context, uint64_t stream) {
  windows_drop_pieces(context, stream);
  windows_sweep(context, stream);
  windows_flush(context, stream);
}

void arguments_prepare(struct context *context, uint64_t stream, const struct kernel *kernel,
                       void *const *values) {
  bool are_known = values && !kernel->launches;
  LIST_EACH (root, kernel->roots) are_known = are_known && values[root->parameter];
  if (!are_known && (kernel->roots.count || kernel->launches)) {
    arguments_prepare_graph(context, stream);
    return;
  }
  if (kernel->loads_roots) windows_sweep(context, stream);
  LIST_EACH (root, kernel->roots) open_window(context, stream, word_at(values, root));
  windows_flush(context, stream);
}
