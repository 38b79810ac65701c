#include "inject/kernels/host/windows.h"

#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"

#include <stdlib.h>
#include <string.h>

enum { RETIRED_COUNT = 1 << 14, SWEPT_AT_ONCE = 4, USES_BETWEEN_SURVEYS = 64 };

struct window {
  uint64_t key;
  uint64_t serial; // it changes with the reach, and its low bits are the window's slot
  struct reach reach;
  uint64_t uses;
  uint64_t changed_in_stream, changed_in_epoch; // the first is a stream's identity
  bool is_all_written;                          // as the device was last told
  bool may_be_ready;                            // the device may take some of its bytes to be written
};

// A fault may be read after its window has changed, so earlier targets are remembered for a while.
struct retired_window {
  uint64_t serial;
  struct suballocation target;
};

struct windows {
  struct rangemap by_key; // it owns them
  struct rangemap by_slot;
  struct rangemap of_suballocations; // by key
  struct rangemap partly_written;    // by key; only those of allocations' starts
  uint64_t last_swept_key;
  uint64_t serial_count;
  struct retired_window retired[RETIRED_COUNT]; // a ring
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
  rangemap_free(&windows->by_slot, NULL);
  rangemap_free(&windows->of_suballocations, NULL);
  rangemap_free(&windows->partly_written, NULL);
  free(windows);
}

void windows_flush(struct context *context, uint64_t stream) {
  window_table_flush(&context->shadow.windows, stream);
}

static bool is_all_written(const struct reach *reach) {
  const struct allocation *allocation = reach->allocation;
  if (allocation->pool) return tensors_is_written(allocation->context, &reach->target);
  return allocation->marked_in_stream || !allocation_may_be_unwritten(allocation);
}

static bool is_at_allocations_start(const struct window *window) {
  return window->key == window->reach.allocation->start;
}

static bool is_of_suballocation(const struct window *window) { return window->reach.target.acquired_at; }

// In a segment, only such a window may say that bytes are ready.
static bool is_of_tensor(const struct window *window) {
  const struct allocation *allocation = window->reach.allocation;
  return allocation->pool && tensors_is_live(allocation->context, &window->reach.target);
}

// Whether it holds for any kernel, and not only for one that was given the key as an argument.
static bool is_lasting(const struct window *window) {
  return is_at_allocations_start(window) && !is_of_suballocation(window);
}

static void set_membership(struct rangemap *map, struct window *window, bool is_member) {
  if (is_member)
    rangemap_put(map, window->key, window);
  else
    rangemap_remove(map, window->key);
}

static struct window_change change_for(const struct window_table *table, const struct window *window) {
  const struct reach *reach = &window->reach;
  struct range whole = allocation_range(reach->allocation);
  struct window_change change = {
      .window = window_table_address(table, window->key),
      .key = window->key,
      .limit = least_of(reach->bounds.end, whole.end),
      .start = reach->bounds.start,
      .end = reach->bounds.end,
      .serial = window->serial,
      .allocation_start = whole.start,
      .allocation_window = window_table_address(table, whole.start),
      .is_lasting = is_lasting(window),
  };
  if (window->is_all_written) change.written_end = whole.end;
  // Only the shadow knows which parts of a reservation are mapped.
  if (reach->allocation->kind == ALLOCATION_RESERVED && !is_of_suballocation(window)) change.limit = 0;
  if (reach->allocation->pool) {
    change.allocation_start = (uint64_t)CHANGE_LEARNS_NOTHING;
    change.limit = is_of_tensor(window) ? suballocation_range(&reach->target).end : 0;
  }
  if (reach->target.released_at) { // no access lies within such bounds
    change.limit = 0;
    change.start = UINT64_MAX;
    change.end = 0;
  }
  return change;
}

// The window at an allocation's start is surveyed to the allocation's end, since the others learn from it.
static uint64_t survey_limit(const struct window *window) {
  if (window->reach.allocation->pool) return suballocation_range(&window->reach.target).end;
  uint64_t allocations_end = allocation_range(window->reach.allocation).end;
  if (is_at_allocations_start(window)) return allocations_end;
  return least_of(window->reach.bounds.end, allocations_end);
}

static void make_change(struct context *context, uint64_t stream, struct window_change change) {
  struct shadow *shadow = &context->shadow;
  if (stream == IN_OWN_STREAM)
    window_table_change_at_once(&shadow->windows, shadow->transfers, change);
  else
    window_table_change(&shadow->windows, stream, change);
}

// Brings the device's copy of the window up to date.
static void send(struct context *context, uint64_t stream, struct window *window, bool surveys) {
  struct windows *windows = context->windows;
  struct window_table *table = &context->shadow.windows;
  window->is_all_written = is_all_written(&window->reach);
  window->changed_in_stream = stream_identity(stream);
  window->changed_in_epoch = context->epoch.number;
  set_membership(&windows->of_suballocations, window, is_of_suballocation(window));
  set_membership(&windows->partly_written, window,
                 is_at_allocations_start(window) && !window->is_all_written &&
                     !window->reach.allocation->pool);
  if (window->is_all_written || surveys) window->may_be_ready = true;

  struct window_change change = change_for(table, window);
  if (surveys && !window->is_all_written)
    change.ticket = window_table_survey(table, stream, window->key, survey_limit(window));
  make_change(context, stream, change);
}

static void retire(struct windows *windows, const struct window *window) {
  if (!window->serial) return;
  struct retired_window *retired = &windows->retired[windows->retired_count % RETIRED_COUNT];
  *retired = (struct retired_window){window->serial, window->reach.target};
  windows->retired_count++;
}

static void forget(struct windows *windows, struct window *window) {
  retire(windows, window);
  rangemap_remove(&windows->by_slot, window_table_slot(window->key));
  rangemap_remove(&windows->of_suballocations, window->key);
  rangemap_remove(&windows->partly_written, window->key);
  free(rangemap_remove(&windows->by_key, window->key));
}

// The key's window, which may be new. NULL if another window has to keep that slot.
static struct window *window_for(struct context *context, uint64_t key) {
  struct windows *windows = windows_of(context);
  uint32_t slot = window_table_slot(key);
  struct window *occupant = rangemap_get(&windows->by_slot, slot);
  if (occupant) {
    if (occupant->key == key) return occupant;
    // A change from this epoch may still be waiting in some stream, and would put the occupant back.
    if (occupant->changed_in_epoch == context->epoch.number || is_lasting(occupant)) return NULL;
    forget(windows, occupant);
  }
  struct window *window = NEW(struct window);
  window->key = key;
  rangemap_put(&windows->by_slot, slot, window);
  rangemap_put(&windows->by_key, key, window);
  return window;
}

static bool have_same_target(const struct reach *a, const struct reach *b) {
  return a->allocation == b->allocation && !memcmp(&a->target, &b->target, sizeof a->target);
}

// False if the window had that reach already. While its target stays the same it never narrows, since work in
// another stream may need it wide.
static bool set_reach(struct windows *windows, struct window *window, struct reach reach) {
  // With no padding between two allocations, the start of one is also the end of the other, which a reverse
  // iterator holds.
  if (window->key == reach.allocation->start) {
    const struct allocation *before = allocations_live_at(window->key - 1);
    if (before) reach.bounds.start = least_of(reach.bounds.start, before->start);
  }
  if (have_same_target(&window->reach, &reach)) {
    struct range before = window->reach.bounds;
    if (before.start <= reach.bounds.start && before.end >= reach.bounds.end) return false;
    reach.bounds.start = least_of(before.start, reach.bounds.start);
    reach.bounds.end = greatest_of(before.end, reach.bounds.end);
  }
  retire(windows, window);
  if (reach.allocation->pool) window->uses = 0;
  window->reach = reach;
  windows->serial_count++;
  window->serial = windows->serial_count << WINDOW_BITS | window_table_slot(window->key);
  return true;
}

// A survey costs a launch, so they come at uses 1, 2, 4 and so on, and then at fixed intervals. A window that
// is not at its allocation's start first tries what it learns from the one that is.
static bool is_survey_due(const struct window *window) {
  if (window->is_all_written) return false;
  // Most tensors are written by one launch, read by the next, and freed.
  if (window->reach.allocation->pool && (window->uses <= 2 || !is_of_tensor(window))) return false;
  if (window->uses == 1) return is_at_allocations_start(window);
  bool is_power_of_two = !(window->uses & (window->uses - 1));
  return is_power_of_two || window->uses % USES_BETWEEN_SURVEYS == 0;
}

// Counts a use of the window, and sends it if the device would learn anything.
static void refresh(struct context *context, uint64_t stream, struct window *window, bool must_send) {
  window->uses++;
  bool surveys = is_survey_due(window);
  bool is_stale = window->is_all_written != is_all_written(&window->reach);
  if (must_send || surveys || is_stale) send(context, stream, window, surveys);
}

void windows_open(struct context *context, uint64_t stream, uint64_t key, const struct reach *reach) {
  struct window *window = window_for(context, key);
  if (!window) return;
  struct window *at_start = rangemap_get(&context->windows->partly_written, reach->allocation->start);
  if (at_start && at_start != window && !is_of_suballocation(at_start))
    refresh(context, stream, at_start, false);

  // Another stream may not yet have come to the last change, and a pool's memory changes its target often.
  bool may_lag = reach->allocation->has_suballocations && window->changed_in_epoch == context->epoch.number &&
                 window->changed_in_stream != stream_identity(stream);
  bool has_changed = set_reach(context->windows, window, *reach);
  refresh(context, stream, window, has_changed || may_lag);
}

static struct reach reach_of_whole(struct allocation *allocation) {
  return (struct reach){
      .allocation = allocation,
      .target = suballocation_of_whole(allocation),
      .bounds = allocation_range(allocation),
  };
}

// Lets the start of the next allocation serve as the end of this one, if they touch.
static void widen_next(const struct allocation *allocation) {
  struct context *context = allocation->context;
  struct window *window = rangemap_get(&windows_of(context)->by_key, allocation_range(allocation).end);
  if (!window || !is_at_allocations_start(window) || window->reach.allocation->is_freed) return;
  struct reach reach = reach_of_whole(window->reach.allocation);
  reach.bounds.start = allocation->start;
  set_reach(context->windows, window, reach);
  send(context, IN_OWN_STREAM, window, false);
}

void windows_open_allocation(struct allocation *allocation) {
  if (!allocation->bytes) return;
  if (!allocation_is_padded(allocation)) widen_next(allocation);
  struct context *context = allocation->context;
  struct window *window = window_for(context, allocation->start);
  if (!window) return;
  set_reach(context->windows, window, reach_of_whole(allocation));
  send(context, IN_OWN_STREAM, window, false);
}

void windows_close_allocation(const struct allocation *allocation, uint64_t stream) {
  struct context *context = allocation->context;
  struct windows *windows = windows_of(context);
  struct window_table *table = &context->shadow.windows;
  for (;;) {
    struct window *window = rangemap_at_or_above(&windows->by_key, allocation->start).value;
    if (!window || window->reach.allocation != allocation) break;
    uint64_t address = window_table_address(table, window->key);
    struct window_change closing = {.window = address, .key = window->key, .allocation_window = address};
    make_change(context, stream, closing);
    forget(windows, window);
  }
  if (stream != IN_OWN_STREAM) windows_flush(context, stream);
}

uint64_t windows_take_ready_one(struct context *context, struct range *range) {
  struct windows *windows = windows_of(context);
  for (;;) {
    struct window *window = rangemap_at_or_above(&windows->by_key, range->start).value;
    if (!window || window->key >= range->end) return 0;
    range->start = window->key + 1;
    if (!window->may_be_ready) continue;
    window->may_be_ready = false;
    return window_table_address(&context->shadow.windows, window->key);
  }
}

void windows_widen_suballocations(struct context *context, uint64_t stream) {
  struct windows *windows = windows_of(context);
  RANGEMAP_EACH (entry, &windows->of_suballocations) {
    struct window *window = entry.value;
    set_reach(windows, window, reach_of_whole(window->reach.allocation));
    send(context, stream, window, false);
  }
}

void windows_sweep(struct context *context, uint64_t stream) {
  struct windows *windows = windows_of(context);
  size_t count = least_of(windows->partly_written.count, SWEPT_AT_ONCE);
  for (size_t i = 0; i < count; i++) {
    struct window *window = rangemap_at_or_above(&windows->partly_written, windows->last_swept_key + 1).value;
    if (!window) window = rangemap_at_or_above(&windows->partly_written, 0).value;
    windows->last_swept_key = window->key;
    // Sending the window of a pool's memory again could undo a later change in another stream.
    if (!window->reach.allocation->has_suballocations) refresh(context, stream, window, false);
  }
}

const struct suballocation *windows_target_of(const struct context *context, uint64_t serial) {
  const struct windows *windows = context->windows;
  if (!windows) return NULL;
  const struct window *live = rangemap_get(&windows->by_slot, serial % WINDOW_COUNT);
  if (live && live->serial == serial) return &live->reach.target;
  for (size_t i = 0; i < RETIRED_COUNT; i++)
    if (windows->retired[i].serial == serial) return &windows->retired[i].target;
  return NULL;
}
