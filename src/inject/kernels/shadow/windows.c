#include "inject/kernels/shadow/windows.h"

#include <stdlib.h>
#include <string.h>

enum { WINDOW_COUNT = 1 << WINDOW_BITS, RETIRED_COUNT = 1 << 14, SWEPT_AT_ONCE = 4, SURVEY_PERIOD = 64 };
enum { SURVEY_THREADS = 256, MOST_SURVEY_BLOCKS = 1024 };

struct change {
  uint64_t window, key, written_end, limit, start, end, serial, block_start, block_window;
  uint32_t ticket, is_lasting;
};
_Static_assert(offsetof(struct change, serial) == CHANGE_SERIAL &&
                   offsetof(struct change, ticket) == CHANGE_TICKET &&
                   sizeof(struct change) == CHANGE_BYTES && ALL_CHANGES_BYTES == MOST_CHANGES * CHANGE_BYTES,
               "it is laid out as the kernel reads it");

struct window {
  uint64_t key, serial; // the low bits of the second are its place
  struct reach reach;
  uint64_t uses;
  uint64_t stream, period; // of its last change; the first is an identity
  bool is_complete;        // the host has said that all of it is written
};

struct windows {
  struct rangemap by_key, by_place;
  struct rangemap of_pieces, incomplete; // by key; the second has those of blocks' starts
  uint64_t last_swept, serials;
  uint32_t tickets;
  struct change changes[MOST_CHANGES];
  size_t change_count;
  struct retired {
    uint64_t serial;
    struct piece own;
  } retired[RETIRED_COUNT];
  size_t retired_count;
};

static struct windows *windows_of(struct context *context) {
  if (!context->windows) context->windows = NEW(struct windows);
  return context->windows;
}

void windows_free(struct context *context) {
  struct windows *windows = context->windows;
  if (!windows) return;
  rangemap_free(&windows->by_key, free);
  rangemap_free(&windows->by_place, NULL);
  rangemap_free(&windows->of_pieces, NULL);
  rangemap_free(&windows->incomplete, NULL);
  free(windows);
}

static uint32_t place_of(uint64_t key) {
  return ((uint32_t)key * WINDOW_HASH_LOW + (uint32_t)(key >> 32) * WINDOW_HASH_HIGH) >> (32 - WINDOW_BITS);
}

static uint64_t address_of(const struct context *context, uint64_t key) {
  return context->work + WORK_WINDOWS + (uint64_t)place_of(key) * WINDOW_BYTES;
}

void windows_flush(struct context *context, uint64_t stream) {
  struct windows *windows = context->windows;
  if (!windows || !windows->change_count) return;
  void *arguments[] = {windows->changes};
  DRIVER_WAITING(cuLaunchKernel, context->change_windows, windows->change_count, 1, 1, 1, 1, 1, 0, stream,
                 WORD(arguments), 0);
  windows->change_count = 0;
}

// The changes of one launch are made in no order, so one that another depends on goes first.
static void add_change(struct context *context, uint64_t stream, struct change change) {
  struct windows *windows = context->windows;
  bool must_wait = windows->change_count == MOST_CHANGES;
  for (size_t i = 0; i < windows->change_count; i++)
    must_wait |= windows->changes[i].window == change.window ||
                 (windows->changes[i].window == change.block_window && windows->changes[i].ticket);
  if (must_wait) windows_flush(context, stream);
  windows->changes[windows->change_count++] = change;
}

static uint32_t survey(struct context *context, uint64_t stream, uint64_t key, uint64_t limit) {
  if (context->windows->tickets == UINT32_MAX) return 0;
  uint64_t window = address_of(context, key), blocks = (limit - key) / SURVEY_STEP_BYTES / SURVEY_THREADS + 1;
  uint32_t ticket = ++context->windows->tickets;
  void *arguments[] = {&window, &key, &limit, &ticket};
  return DRIVER_WAITING(cuLaunchKernel, context->survey,
                        blocks < MOST_SURVEY_BLOCKS ? blocks : MOST_SURVEY_BLOCKS, 1, 1, SURVEY_THREADS, 1, 1,
                        0, stream, WORD(arguments), 0)
             ? 0
             : ticket;
}

static bool is_written(const struct block *block) { return block->promise || !block_may_be_unwritten(block); }

static bool is_lasting(const struct window *window) {
  return window->key == window->reach.block->start && !window->reach.own.acquired_at;
}

static void set_member(struct rangemap *map, struct window *window, bool is_member) {
  if (is_member)
    rangemap_put(map, window->key, window);
  else
    rangemap_remove(map, window->key);
}

// A block's own window is surveyed to the block's end, for the sake of those that learn from it.
static void send(struct context *context, uint64_t stream, struct window *window, bool surveys) {
  const struct reach *reach = &window->reach;
  uint64_t key = window->key, block_end = block_range(reach->block).end;
  uint64_t limit = reach->bounds.end < block_end ? reach->bounds.end : block_end;
  bool is_freed = reach->own.released_at;
  window->is_complete = is_written(reach->block);
  window->stream = stream_identity(stream);
  window->period = context->period;
  set_member(&context->windows->of_pieces, window, reach->own.acquired_at);
  set_member(&context->windows->incomplete, window, key == reach->block->start && !window->is_complete);
  uint32_t ticket = surveys && !window->is_complete
                        ? survey(context, stream, key, key == reach->block->start ? block_end : limit)
                        : 0;
  add_change(context, stream,
             (struct change){address_of(context, key), key, window->is_complete ? block_end : 0,
                             is_freed ? 0 : limit, is_freed ? UINT64_MAX : reach->bounds.start,
                             is_freed ? 0 : reach->bounds.end, window->serial, reach->block->start,
                             address_of(context, reach->block->start), ticket, is_lasting(window)});
}

static void retire(struct windows *windows, const struct window *window) {
  if (window->serial)
    windows->retired[windows->retired_count++ % RETIRED_COUNT] =
        (struct retired){window->serial, window->reach.own};
}

static void forget(struct windows *windows, struct window *window) {
  retire(windows, window);
  rangemap_remove(&windows->by_place, place_of(window->key));
  rangemap_remove(&windows->of_pieces, window->key);
  rangemap_remove(&windows->incomplete, window->key);
  free(rangemap_remove(&windows->by_key, window->key));
}

// A window keeps its place while a change to it may still be waiting in some stream, as that would put it
// back.
static struct window *window_for(struct context *context, uint64_t key) {
  struct windows *windows = windows_of(context);
  struct window *window = rangemap_get(&windows->by_place, place_of(key));
  if (window && window->key == key) return window;
  if (window && (window->period == context->period || is_lasting(window))) return NULL;
  if (window) forget(windows, window);
  window = NEW(struct window);
  window->key = key;
  rangemap_put(&windows->by_place, place_of(key), window);
  rangemap_put(&windows->by_key, key, window);
  return window;
}

// False if it had that reach already. One block's window never narrows, as another stream may need it wide.
static bool set_reach(struct windows *windows, struct window *window, struct reach reach) {
  struct range before = window->reach.bounds;
  if (window->reach.block == reach.block && !memcmp(&window->reach.own, &reach.own, sizeof reach.own)) {
    if (before.start <= reach.bounds.start && before.end >= reach.bounds.end) return false;
    if (before.start < reach.bounds.start) reach.bounds.start = before.start;
    if (before.end > reach.bounds.end) reach.bounds.end = before.end;
  }
  retire(windows, window);
  window->reach = reach;
  window->serial = ++windows->serials << WINDOW_BITS | place_of(window->key);
  return true;
}

static bool count_use(struct window *window) {
  window->uses++;
  return !window->is_complete && (!(window->uses & (window->uses - 1)) || window->uses % SURVEY_PERIOD == 0);
}

static void refresh(struct context *context, uint64_t stream, struct window *window, bool must_send) {
  // Any other window first tries what it learns from its block's.
  bool surveys = count_use(window) && (window->key == window->reach.block->start || window->uses > 1);
  if (must_send || surveys || window->is_complete != is_written(window->reach.block))
    send(context, stream, window, surveys);
}

// The window of a pool's block may have been changed in another stream, which has not yet come to that.
void windows_open(struct context *context, uint64_t stream, uint64_t key, const struct reach *reach) {
  struct window *window = window_for(context, key);
  if (!window) return;
  struct window *of_block = rangemap_get(&context->windows->incomplete, reach->block->start);
  if (of_block && of_block != window && !of_block->reach.own.acquired_at)
    refresh(context, stream, of_block, false);
  bool is_unsure = reach->block->has_pieces && window->period == context->period &&
                   window->stream != stream_identity(stream);
  refresh(context, stream, window, set_reach(context->windows, window, *reach) || is_unsure);
}

static struct reach whole(struct block *block) {
  return (struct reach){block, piece_of_whole(block), block_range(block)};
}

void windows_open_block(struct block *block, uint64_t stream) {
  struct window *window = block->bytes ? window_for(block->context, block->start) : NULL;
  if (!window) return;
  set_reach(block->context->windows, window, whole(block));
  send(block->context, stream, window, false);
  windows_flush(block->context, stream);
}

void windows_close_block(const struct block *block, uint64_t stream) {
  struct context *context = block->context;
  struct windows *windows = windows_of(context);
  for (struct window *window; (window = rangemap_at_or_above(&windows->by_key, block->start).value) &&
                              window->reach.block == block;) {
    uint64_t address = address_of(context, window->key);
    add_change(context, stream, (struct change){address, window->key, .block_window = address});
    forget(windows, window);
  }
  windows_flush(context, stream);
}

void windows_drop_pieces(struct context *context, uint64_t stream) {
  RANGEMAP_EACH (entry, &windows_of(context)->of_pieces) {
    struct window *window = entry.value;
    set_reach(context->windows, window, whole(window->reach.block));
    send(context, stream, window, false);
  }
}

// Sending the window of a pool's block again could undo a later change in another stream.
void windows_sweep(struct context *context, uint64_t stream) {
  struct windows *windows = windows_of(context);
  size_t count = windows->incomplete.count < SWEPT_AT_ONCE ? windows->incomplete.count : SWEPT_AT_ONCE;
  while (count--) {
    struct window *window = rangemap_at_or_above(&windows->incomplete, windows->last_swept + 1).value;
    if (!window) window = rangemap_at_or_above(&windows->incomplete, 0).value;
    windows->last_swept = window->key;
    if (!window->reach.block->has_pieces) refresh(context, stream, window, false);
  }
}

bool windows_recall(const struct context *context, uint64_t serial, struct piece *own) {
  const struct windows *windows = context->windows;
  const struct window *live = windows ? rangemap_get(&windows->by_place, serial % WINDOW_COUNT) : NULL;
  const struct piece *found = live && live->serial == serial ? &live->reach.own : NULL;
  for (size_t i = 0; windows && !found && i < RETIRED_COUNT; i++)
    if (windows->retired[i].serial == serial) found = &windows->retired[i].own;
  if (found) *own = *found;
  return found;
}
